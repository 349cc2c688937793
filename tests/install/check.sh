#!/usr/bin/env bash
# Usage: check.sh CHECK BUILD_TREE
#
# Install Ferry, move the installed tree, and use it as a user would from outside the checkout.
# CTest sets CC, VERSION, BINDIR, LIBDIR and INCLUDEDIR.
set -euo pipefail

checkout=$(realpath "$(dirname "$0")/../..")
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
prefix=$scratch/moved
libdir=$prefix/${LIBDIR:?}
includedir=$prefix/${INCLUDEDIR:?}

expect() {
    diff -u --label expected --label actual <(echo "$1") <(echo "$2")
}

# Neither the build tree nor a Ferry that is already on this host may stand in for the new one.
expect_installed_library() {
    local loaded
    loaded=$(ldd "$1" | awk '$1 == "libferry.so.0" { print $3 }')
    expect "$(realpath "$libdir/libferry.so.0")" "$(realpath "$loaded")"
}

expect_quickstart() {
    local printed
    expect_installed_library "$1"
    printed=$("$1")
    expect "read: KV cache" "$printed"
}

check_pkg_config() {
    local flags
    export PKG_CONFIG_LIBDIR=$libdir/pkgconfig
    expect "$VERSION" "$(pkg-config --modversion ferry)"
    read -ra flags <<<"$(pkg-config --cflags --libs ferry)"
    "$CC" "$checkout/examples/quickstart.c" "${flags[@]}" -o quickstart
    LD_LIBRARY_PATH=$libdir expect_quickstart ./quickstart
}

check_cmake_package() {
    cp "$checkout/tests/install/consumer/CMakeLists.txt" "$checkout/examples/quickstart.c" .
    cmake -S . -B build -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
    cmake --build build
    expect_quickstart build/quickstart
}

check_program() {
    expect_installed_library "$prefix/$BINDIR/ferry"
    expect "ferry $VERSION" "$("$prefix/$BINDIR/ferry" --version)"
}

check_header() {
    local header strict=(-Wall -Wextra -Wconversion -pedantic-errors -Werror -I"$includedir")
    for header in "$includedir"/ferry/*.h "$includedir/transfer_engine_c.h"; do
        "$CC" -std=c11 "${strict[@]}" -fsyntax-only -x c "$header"
        "${CXX:-c++}" -std=c++11 "${strict[@]}" -fsyntax-only -x c++ "$header"
    done
    # Linking shows that C++ callers get the C names.
    "${CXX:-c++}" -I"$includedir" -x c++ "$checkout/examples/quickstart.c" -L"$libdir" -lferry
}

check_exports() {
    local declared exported
    declared=$(cat "$includedir"/ferry/*.h | "$CC" -E -P -I"$includedir" - |
        grep -oP '\bferry_\w+(?=\()' | sort -u)
    # An unversioned symbol gets no suffix, and so differs. Type A is the version node itself.
    exported=$(nm --dynamic --defined-only "$libdir/libferry.so" |
        awk '$2 != "A" { sub(/@@FERRY_[0-9.]+$/, " versioned", $3); print $3 }' | sort)
    expect "$(awk '{ print $1, "versioned" }' <<<"$declared" | sort)" "$exported"
    expect libferry.so.0 "$(objdump -p "$libdir/libferry.so" | awk '$1 == "SONAME" { print $2 }')"
}

# As NIXL builds: one header and one flag. The library finds libferry by itself.
check_drop_in() {
    local declared exported
    declared=$("$CC" -E -P "$includedir/transfer_engine_c.h" |
        grep -oP '\b[a-z]+[A-Z]\w+(?=\()' | sort)
    exported=$(nm --dynamic --defined-only "$libdir/libtransfer_engine.so" | cut -d' ' -f3 | sort)
    expect "$declared" "$exported"
    "$CC" -I"$includedir" "$checkout/tests/compat/c_interface.c" -L"$libdir" \
        -Wl,-rpath,"$libdir" -ltransfer_engine -lcmocka -o nixl
    expect_installed_library nixl
    ./nixl 'nixl*'
}

unset DESTDIR LD_LIBRARY_PATH PKG_CONFIG_PATH
# Naming the component keeps the install_manifest.txt of a real installation intact.
cmake --install "$2" --prefix "$scratch/installed" --component Unspecified >/dev/null
mv "$scratch/installed" "$prefix"
cd "$scratch"
"check_$1"
