"""Show this machine, and the NICs that each location's memory uses. This runs `ferry topo`."""

import argparse
import os

from ._program import become_ferry


def main() -> None:
    parser = argparse.ArgumentParser(prog="transfer_engine_topology_dump", description=__doc__)
    add = parser.add_argument
    add("--device-name", default="", help="NICs to allow, with commas")
    add("--custom-topo-json", metavar="FILE", help="show this priority matrix, not the machine's")
    add("--use-custom-topo", action="store_true", help="the same for MC_CUSTOM_TOPO_JSON")
    add("--backend", choices=("auto", "te", "tent"), help="has no effect")
    add("--json", action="store_true", help="print JSON")
    flags = parser.parse_args()

    matrix = flags.custom_topo_json
    if flags.use_custom_topo and not (matrix := matrix or os.environ.get("MC_CUSTOM_TOPO_JSON")):
        parser.error("--use-custom-topo needs MC_CUSTOM_TOPO_JSON to name a file")
    arguments = ["topo", "--json"] if flags.json else ["topo"]
    arguments += ["--topology", matrix] if matrix else []
    arguments += ["--devices", flags.device_name] if flags.device_name else []
    become_ferry(arguments)


if __name__ == "__main__":
    main()
