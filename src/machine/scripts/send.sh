# send PATH: prints a size in bytes, then the file, or a tar archive of the directory.
. ./lib.sh
file=$1
if [ -d "$file" ]; then
  make_scratch
  tar -cf "$scratch/archive" -C "$file" .
  file=$scratch/archive
fi
wc -c <"$file"
cat "$file"
