# Sourced by the scripts beside it. Unpacks the programs into a temporary folder and enters that, and
# makes sure that they get a GPU or fail. WARPWEFT_DEVICE=cuda:N chooses among several.
programs=$(mktemp -d) || exit 1
trap 'rm -rf "$programs"' EXIT
tar --no-same-owner -xJf "$(dirname "$0")/programs.tar.xz" -C "$programs" && cd "$programs" || exit 1

# The C++ that the programs would compile with clang.
chmod -R go-rwx cache
export WARPWEFT_CACHE_DIR=$programs/cache

case "${WARPWEFT_DEVICE-}" in
cuda:*) ;;
*) export WARPWEFT_DEVICE=cuda ;;
esac
