# Writes hwloc XML for imaginary two-socket servers, to be named by HWLOC_XMLFILE:
#
#     cmake -DFOLDER=out -P tests/topology/machines.cmake
#
#   file            NUMA nodes  host bridges  PCIe switches  on each switch
#   eight_nics.xml  2           4             8              GPU n and NIC mlx5_n
#   four_nodes.xml  4           4             8              the same
#   two_nics.xml    2           2             2              four GPUs and NIC mlx5_n
#   no_nics.xml     2           2             2              four GPUs
#
# Node n has CPUs 4n to 4n+3, except in two_cpus.xml, where it has CPU n.
# Each switch also has a drive, and each host bridge has a display
# adapter and an NVSwitch, none of which is a GPU or a NIC. Buses count down from one host bridge
# to the next on the same socket, so the order of the file is not CUDA's.

macro(emit)
    string(APPEND xml ${ARGN} "\n")
endmacro()

# The attributes of an object that spans `count` nodes from `first`.
function(spanning first count out)
    math(EXPR nodes "((1 << ${count}) - 1) << ${first}" OUTPUT_FORMAT HEXADECIMAL)
    math(EXPR cpus "((1 << ${width} * ${count}) - 1) << ${width} * ${first}" OUTPUT_FORMAT HEXADECIMAL)
    set(${out} "cpuset=\"${cpus}\" complete_cpuset=\"${cpus}\" \
nodeset=\"${nodes}\" complete_nodeset=\"${nodes}\"" PARENT_SCOPE)
endfunction()

# Sets `out` to the bus `base` + `offset` as two hexadecimal digits.
function(bus offset out)
    math(EXPR digits "0x100 + ${base} + ${offset}" OUTPUT_FORMAT HEXADECIMAL)
    string(SUBSTRING ${digits} 3 2 digits)
    set(${out} ${digits} PARENT_SCOPE)
endfunction()

macro(open_bridge on slot first last)
    bus("${on}" on_bus)
    bus("${first}" first_bus)
    bus("${last}" last_bus)
    emit("<object type=\"Bridge\" bridge_type=\"1-1\" bridge_pci=\"0000:[${first_bus}-${last_bus}]\""
         " pci_busid=\"0000:${on_bus}:0${slot}.0\" pci_type=\"0604 [1000:c030] [0000:0000] 00\">")
endmacro()

macro(open_device on slot class_and_id)
    bus("${on}" on_bus)
    emit("<object type=\"PCIDev\" pci_busid=\"0000:${on_bus}:0${slot}.0\""
         " pci_type=\"${class_and_id} [0000:0000] 00\" pci_link_speed=\"63.0\">")
endmacro()

# A port of the switch whose buses start at `top`, with one device behind it.
macro(switch_port class_and_id contents)
    math(EXPR behind "${top} + 2 + ${port}")
    open_bridge("${top} + 1" ${port} ${behind} ${behind})
    open_device(${behind} 0 "${class_and_id}")
    emit("${contents}</object></object>")
    math(EXPR port "${port} + 1")
endmacro()

macro(emit_switch index)
    math(EXPR top "${index} * 16 - 15")
    open_bridge(0 ${index} ${top} "${top} + 14")
    open_bridge(${top} 0 "${top} + 1" "${top} + 14")
    set(port 0)
    foreach(gpu RANGE 1 ${gpus})
        switch_port("0302 [10de:2330]" "")
    endforeach()
    if(with_nics)
        math(EXPR nic "${number} * ${switches} + ${index} - 1")
        switch_port("0207 [15b3:1021]"
                    "<object type=\\\"OSDev\\\" name=\\\"mlx5_${nic}\\\" osdev_type=\\\"3\\\"/>")
    endif()
    switch_port("0108 [144d:a80a]" "")
    emit("</object></object>")
endmacro()

macro(emit_host_bridge index)
    math(EXPR number "${node} * ${bridges} + ${bridges} - ${index}")
    math(EXPR base "${number} * 64")
    bus(0 first_bus)
    bus(63 last_bus)
    emit("<object type=\"Bridge\" bridge_type=\"0-1\" bridge_pci=\"0000:[${first_bus}-${last_bus}]\">")
    foreach(switch RANGE 1 ${switches})
        emit_switch(${switch})
    endforeach()
    open_device(0 8 "0300 [1a03:2000]")
    emit("</object>")
    open_device(0 9 "0680 [10de:22a3]")
    emit("</object></object>")
endmacro()

macro(emit_node)
    spanning(${node} 1 span)
    emit("<object type=\"Group\" ${span}>")
    emit("<object type=\"NUMANode\" os_index=\"${node}\" ${span} local_memory=\"549755813888\"/>")
    foreach(thread RANGE 1 ${width})
        math(EXPR cpu "${node} * ${width} + ${thread} - 1")
        math(EXPR mask "1 << ${cpu}" OUTPUT_FORMAT HEXADECIMAL)
        string(REGEX REPLACE "cpuset=\"[^\"]*\"" "cpuset=\"${mask}\"" cpu_span "${span}")
        emit("<object type=\"PU\" os_index=\"${cpu}\" ${cpu_span}/>")
    endforeach()
    foreach(bridge RANGE 1 ${bridges})
        emit_host_bridge(${bridge})
    endforeach()
    emit("</object>")
endmacro()

# Each count is of the parts inside one of the part before: nodes in a socket, and so on.
function(write_machine name nodes bridges switches gpus with_nics)
    set(xml "")
    spanning(0 "2 * ${nodes}" span)
    emit("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">")
    emit("<object type=\"Machine\" os_index=\"0\" ${span}>")
    foreach(socket RANGE 1)
        spanning("${socket} * ${nodes}" ${nodes} span)
        emit("<object type=\"Package\" os_index=\"${socket}\" ${span}>")
        foreach(within RANGE 1 ${nodes})
            math(EXPR node "${socket} * ${nodes} + ${within} - 1")
            emit_node()
        endforeach()
        emit("</object>")
    endforeach()
    emit("</object>\n</topology>")
    file(WRITE ${FOLDER}/${name}.xml "${xml}")
endfunction()

set(width 1)
write_machine(two_cpus 1 2 2 1 ON)
set(width 4)
write_machine(eight_nics 1 2 2 1 ON)
write_machine(four_nodes 2 1 2 1 ON)
write_machine(two_nics 1 1 1 4 ON)
write_machine(no_nics 1 1 1 4 OFF)
