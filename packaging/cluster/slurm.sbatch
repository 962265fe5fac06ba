#!/bin/sh
# Agents as Slurm jobs: sbatch --array=1-8 slurm.sbatch TOKEN_FILE [FLAGS]
#SBATCH --job-name=gleaner
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=12:00:00
#SBATCH --requeue
set -eu
token=$1
shift
GLEANER_HOME=$(mktemp -d)
export GLEANER_HOME
trap 'rm -rf "$GLEANER_HOME"' EXIT
# Slurm sends SIGTERM to the agent too. The shell stays to clear up after it.
trap : TERM
gleaner agent --policy dedicated --wait --join "@$token" --name "slurm-$SLURM_JOB_ID" \
  --threads "$SLURM_CPUS_PER_TASK" --memory "${SLURM_MEM_PER_NODE}MiB" "$@"
