#!/usr/bin/env bash
# One task of a sweep. Arguments: the program, the plan, the folder of logs, the device, and NUMBER:NAME of each task.
#SBATCH --requeue
#SBATCH --kill-on-invalid-dep=yes
#SBATCH --signal=B:USR1@120
program=$1 plan=$2 logs=$3 device=$4
tasks=("${@:5}")
task=${tasks[${SLURM_ARRAY_TASK_ID:-0}]}
number=${task%%:*}
((${SLURM_RESTART_COUNT:-0} > 0)) || : >"$logs/${task#*:}.log"
exec >>"$logs/${task#*:}.log" 2>&1
export RAYON_NUM_THREADS=${RAYON_NUM_THREADS:-${SLURM_CPUS_PER_TASK:-0}}
# The program makes this file when it saves work that another try would not repeat.
export MCNOC_PROGRESS=$logs/.${task#*:}.progress
rm -f "$MCNOC_PROGRESS"

"$program" sweep-job --device "$device" -- "$plan" ${number:+"$number"} &
child=$!
# USR1 comes before the time limit, and TERM on preemption. Either way, training saves its state first.
out_of_time=
trap 'out_of_time=1; kill -TERM "$child"' USR1
trap 'kill -TERM "$child"' TERM
until wait "$child"; status=$?; ! kill -0 "$child" 2>/dev/null; do :; done
if [[ $out_of_time && $status != 0 && ! -e $MCNOC_PROGRESS ]]; then
    echo "error: the job reached its time limit before it could save any work, and is not requeued"
    echo "  remedy: raise --time in SLURM"
elif [[ $out_of_time && $status != 0 ]]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
fi
exit "$status"
