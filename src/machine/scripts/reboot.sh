# reboot BOOT_ID: reboots, unless the machine already has since that boot.
. ./lib.sh
[ "$(cat /proc/sys/kernel/random/boot_id)" != "$1" ] || run systemd-run --quiet --on-active=200ms --timer-property=AccuracySec=10ms systemctl reboot
