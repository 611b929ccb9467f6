#!/bin/sh
#SBATCH --job-name=kfarm-build
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=30
# Builds a configured folder on a private farm: sbatch --account=... build.sbatch BUILD_DIR
# KFARM_DIR must be on a file system that every node can write.
exec kfarm slurm run -- ninja -C "${1:?name a build folder}" -j256
