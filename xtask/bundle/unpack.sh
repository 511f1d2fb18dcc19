# Sourced by the scripts beside it. Unpacks the programs into a temporary folder and enters that, and
# makes sure that they get a GPU or fail. WARPWEFT_DEVICE=cuda:N chooses among several.
programs=$(mktemp -d) || exit 1
trap 'rm -rf "$programs"' EXIT
tar -xzf "$(dirname "$0")/programs.tar.gz" -C "$programs" && cd "$programs" || exit 1

case "${WARPWEFT_DEVICE-}" in
cuda:*) ;;
*) export WARPWEFT_DEVICE=cuda ;;
esac
