#!/usr/bin/env bash
# Builds the kernels in a special way under build/, and runs their tests.
#
#   address   AddressSanitizer and UBSan
#   neon      cross-compiled, under qemu-aarch64
#   avx512    through SIMDe
#   no-avx    the ordinary build's demo, on an emulated CPU without AVX
#
# For x86-64 Debian with Python 3.11, and the packages gcc-aarch64-linux-gnu, qemu-user and
# libsimde-dev. Further arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
variant=$1
shift
venv=${PLAIN_VENV:-$PWD/.venv/plain}
python=$venv/bin/python
out=$PWD/build/$variant
kernel_tests=(tests/test_{accuracy,matrix,inner_products,moments,search,density,kmeans,linkage,silhouette}.py tests/test_sparse*.py)
# Limits on time and memory mean nothing under a tool, and child processes would escape it.
unmeasured="not ctrl_c and not memory and not too_large and not quadratic"

build() {
  local modules
  modules=$("$python" -c 'import cython_cmake; print(cython_cmake.__path__[0])')/cmake
  PATH=$venv/bin:$PATH cmake -S . -B "$out/cmake" -G Ninja --log-level=WARNING \
    -DPython_EXECUTABLE="$python" -DCMAKE_MODULE_PATH="$modules" "$@"
  "$venv/bin/cmake" --build "$out/cmake"
  cp -r src/dissim "$out/"
  rm -f "$out"/dissim/_kernels/*.so
  "$venv/bin/cmake" --install "$out/cmake" --prefix "$out" >/dev/null
}

fetch_arm_python() {
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64
    -o Dir::State="$out/apt" -o Dir::State::status="$out/apt/status" -o Dir::Cache="$out/apt")
  mkdir -p "$out"/apt/{lists,archives}/partial
  touch "$out/apt/status"
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends python3.11 libstdc++6
  for package in "$out"/apt/archives/*.deb; do dpkg-deb -x "$package" "$out/root"; done
  python3 -m pip install --quiet --target "$out/site" --only-binary :all: --no-compile \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    scipy scikit-learn pytest hypothesis mpmath tqdm
}

export PYTHONPATH=$out
case $variant in
address)
  build -DDISSIM_ISAS="portable;avx2" \
    -DCMAKE_C_FLAGS="-O1 -g1 -DDISSIM_COMPACT -fsanitize=address,undefined -fno-sanitize-recover=all"
  LD_PRELOAD="$(cc -print-file-name=libasan.so) $(cc -print-file-name=libstdc++.so.6)" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
    "$python" -m pytest -q --capture=sys "${kernel_tests[@]}" tests/test_{labelled,collections}.py -k "$unmeasured" "$@"
  ;;
avx512)
  build -DDISSIM_ISAS="portable;avx512" -DDISSIM_EMULATE_AVX512=ON -DCMAKE_C_FLAGS="-O1 -DDISSIM_COMPACT"
  DISSIM_ISA=avx512 "$python" -m pytest -q "${kernel_tests[@]}" -k "avx512 and $unmeasured" "$@"
  ;;
neon)
  [ -d "$out/site" ] || fetch_arm_python
  # The host's Python headers serve, as both are 64-bit, little-endian Linux.
  build -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_C_FLAGS="-O1 -DDISSIM_COMPACT"
  for module in "$out"/dissim/_kernels/*.so; do mv "$module" "${module/x86_64/aarch64}"; done
  DISSIM_ISA=neon PYTHONPATH=$out:$out/site OPENBLAS_NUM_THREADS=1 \
    qemu-aarch64 -cpu cortex-a72 -L "$out/root" "$out/root/usr/bin/python3.11" \
    -m pytest -q "${kernel_tests[@]}" -k "neon and $unmeasured" "$@"
  ;;
no-avx)
  PYTHONPATH=${PLAIN_VENV:+src} qemu-x86_64 -cpu Nehalem "${PLAIN_VENV:-.venv}/bin/python" examples/digits.py |
    tee /dev/stderr | grep "instruction set: portable (this machine runs portable)" >/dev/null
  ;;
*)
  echo "unknown variant: $variant" >&2
  exit 2
  ;;
esac
