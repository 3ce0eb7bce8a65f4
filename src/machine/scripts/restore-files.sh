# restore-files RUN: puts back those of the preserved files that the machine lacks.
. ./lib.sh
work_in "$1"
run tar -xpf "$private/kept.tar" --skip-old-files
