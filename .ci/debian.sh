# Shell functions that install Debian's packages.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

update() {
    [ -n "${updated:-}" ] || as_root apt-get update -qq
    updated=yes
}

install() {
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here: install what Debian calls $*." >&2
        exit 1
    fi
    for package; do
        if [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]; then
            update
            as_root env DEBIAN_FRONTEND=noninteractive \
                apt-get install -y -qq --no-install-recommends "$@" >/dev/null
            return
        fi
    done
}
