#!/bin/sh
#SBATCH --job-name=kfarm-agent
#SBATCH --nodes=1
#SBATCH --cpus-per-task=16
#SBATCH --time=4:00:00
# Lends one node to a standing farm until it is idle: sbatch --array=1-4 agent.sbatch SHARED_FOLDER
# Export KFARM_URL and KFARM_AGENT_TOKEN_FILE first. `kfarm slurm agents` submits such jobs as they are needed.
exec kfarm agent --slurm --idle-exit 10m --share "${1:?name a folder that clients and nodes share}"
