"""spack repo add deploy/spack/spack_repo/kfarm && spack install kfarm"""

from pathlib import Path

from spack.package import depends_on, install, license, mkdirp, run_after, version
from spack_repo.builtin.build_systems.cargo import CargoPackage


class Kfarm(CargoPackage):
    """A compiler cache and compile farm for HPC codes."""

    # No release is published, so Spack builds the checkout that holds this file.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("Apache-2.0")

    version("main", branch="main")

    depends_on("c", type="build")
    depends_on("rust@1.91:", type="build")

    build_args = ("--locked",)

    @run_after("install")
    def install_cmake_module(self) -> None:
        folder = self.prefix.share.cmake.kfarm
        mkdirp(folder)
        install("cmake/Kfarm.cmake", folder)
