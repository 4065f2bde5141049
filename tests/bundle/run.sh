#!/usr/bin/env bash
# Runs the doctor, the GPU's tests and the benchmark beside PyTorch. A part that fails does not stop the others.
# Usage: run.sh [DEVICE [OPTIONS OF bench/compare.py]]. PYTHON names a Python that has PyTorch.
cd "$(dirname "$0")" || exit
here=$PWD
export MCNOC_DEVICE=${1:-cuda:0}
shift
summary=
status=0

# Its name, its folder, and its command.
part() {
    local start=$SECONDS outcome=passed
    printf '\n== %s\n' "$1"
    (cd "$2" && "${@:3}") || { outcome=FAILED status=1; }
    summary+="$1 $outcome in $((SECONDS - start)) s"$'\n'
}

tests=(--ignored --nocapture --test-threads 1 a_gpu)
part "The doctor" . bin/mcnoc doctor --device "$MCNOC_DEVICE"
part "The model's tests" trainer/model "$here/bin/deps/model-tests" "${tests[@]}"
part "The pipeline's tests" tests "$here/bin/deps/pipeline-tests" "${tests[@]}"
part "The benchmark" . "${PYTHON:-python3}" bench/compare.py --bin bin --device "$MCNOC_DEVICE" --rounds 1 "$@"
printf '\n%sAll took %s s\n' "$summary" "$SECONDS"
exit "$status"
