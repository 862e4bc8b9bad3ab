#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It mounts the host's files, and runs each script that the host names on
# the second serial port.
set -e
/bin/busybox --install -s /bin
mkdir -p /host /dev
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done

mount -t 9p -o trans=virtio,msize=512000,ro,cache=loose host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs dev /host/dev
ln -s /proc/self/fd /dev/fd
mount -t tmpfs run /host/run
mkdir /host/run/shared
mount -t 9p -o trans=virtio,msize=512000 shared /host/run/shared

exec </dev/ttyS1 >/dev/ttyS1
stty raw -echo
echo ready
while read -r script; do
  status=0
  chroot /host /bin/bash "/run/shared/$script" </dev/null \
    >"/host/run/shared/$script.out" 2>"/host/run/shared/$script.err" || status=$?
  echo "$status"
done
