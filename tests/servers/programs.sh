# shellcheck shell=bash
# Where each program is, and which package has it.

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Debian keeps servers in folders that are not on an ordinary user's PATH.
PATH=$PATH:/usr/sbin:/sbin
for folder in $(printf '%s\n' /usr/lib/postgresql/*/bin | sort -rV); do
    PATH=$PATH:$folder
done

program_of() {
    local path
    case $1 in
    rabbitmq)
        path=$(command -v rabbitmq-server) || return
        # Debian's wrapper switches to the system's account and folders.
        [[ $path -ef /usr/sbin/rabbitmq-server ]] && path=/usr/lib/rabbitmq/bin/rabbitmq-server
        echo "$path"
        ;;
    redis | sentinel) command -v redis-server ;;
    postgres) path=$(command -v initdb) && echo "$(dirname "$(realpath "$path")")/postgres" ;;
    mysql) command -v mysqld || command -v mariadbd ;;
    *) command -v "$1" ;;
    esac
}

package_of() {
    case $1 in
    rabbitmq) echo rabbitmq-server ;;
    redis | sentinel) echo redis-server ;;
    postgres) echo postgresql ;;
    mysql) echo mariadb-server ;;
    cc) echo build-essential ;;
    javac) echo default-jdk-headless ;;
    pip) echo python3-pip ;;
    pgbouncer | shellcheck | chromium | curl) echo "$1" ;;
    *) die "no package is known for '$1'" ;;
    esac
}
