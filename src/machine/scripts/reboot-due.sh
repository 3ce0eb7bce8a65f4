# Why the operating system asks for a reboot, if it does. Runs in a mount namespace of its own.
. ./lib.sh
make_unseen_scratch
{
  for file in /run/reboot-required /run/reboot-needed; do
    [ -e "$file" ] || continue
    packages=$(sort -u "$file.pkgs" 2>/dev/null | head -n 3 | paste -sd ' ')
    echo "$file is there${packages:+, for $packages}"
  done
  # It also exits 1 for a plugin that is missing.
  ! dnf --cacheonly --disablerepo '*' "--setopt=cachedir=$scratch" "--setopt=logdir=$scratch" needs-restarting -r 2>/dev/null |
    grep -q '^Reboot is required' || echo "dnf needs-restarting says so"
  ! update_engine_client -status 2>/dev/null | grep -q UPDATED_NEED_REBOOT || echo "update_engine has installed an update"
  # Debian with no unattended-upgrades does not ask, nor does RHEL with no dnf plugin.
  find /boot -maxdepth 1 -name 'vmlinuz-*' ! -name '*rescue*' ! -name "vmlinuz-$(uname -r)" -newerct "@$(sed -n 's/^btime //p' /proc/stat)" \
    -printf '%p has been installed since it booted\n' 2>/dev/null || true
} | head -n 1 | emit reason
