#!/bin/sh
# Becomes systemd, as process 1 of the private namespaces that it is started in.
# Arguments: a directory that holds `etc`, `units`, `var` and `emulator`; a serial port; directories to see read-only.
set -eu
stage=$1 port=$2
shift 2
root=$stage/root
mkdir "$root"
mount -t tmpfs -o mode=755 tmpfs "$root"
cd "$root"
mkdir etc units var emulator dev proc sys run tmp old
mount -t tmpfs -o mode=755 tmpfs dev
mkdir dev/shm
chmod 1777 tmp dev/shm

mount_read_only() {
    mkdir -p "$root$1"
    mount --bind "$1" "$root$1"
    mount -o remount,bind,ro "$root$1"
}
for directory in /usr "$@"; do mount_read_only "$directory"; done
for directory in /bin /sbin /lib /lib64; do
    if [ -L $directory ]; then cp -P $directory .; elif [ -d $directory ]; then mount_read_only $directory; fi
done
for directory in etc units var emulator; do mount --bind "$stage/$directory" $directory; done
for node in null zero random urandom; do
    touch dev/$node
    mount --bind /dev/$node dev/$node
done
touch dev/ttyUSB0
mount --bind "$port" dev/ttyUSB0

mount -t proc proc proc
mount --bind proc/sys proc/sys
mount -o remount,bind,ro proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
pivot_root . old
cd /
umount -l /old

exec setpriv --bounding-set -sys_module,-sys_time,-sys_boot,-sys_rawio,-mknod \
    env -i container=test SYSTEMD_UNIT_PATH=/units SYSTEMD_GENERATOR_PATH= SYSTEMD_ENVIRONMENT_GENERATOR_PATH= \
    /lib/systemd/systemd --unit=basic.target --log-target=null
