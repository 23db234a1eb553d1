#!/usr/bin/env bash
# One sweep as a Slurm array, whose jobs share the folder. Submit it with fedlnl's environment active:
#
#   sbatch --array=0-19 examples/sweep.sbatch experiment=table4 data.path=/shared/cifar --out /shared/table4
#
# Options before the script's name replace those below. The array must be a plain range.
#SBATCH --array=0-9
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@60
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

fedlnl sweep "$@" --shard "$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN))/$SLURM_ARRAY_TASK_COUNT" &
sweep=$!
# A minute before the time limit, stop the runs and queue this job again. It then resumes them.
trap 'kill -TERM $sweep; wait $sweep; scontrol requeue "$SLURM_JOB_ID"; exit 130' TERM
wait $sweep
