"""An older kernel under QEMU, with no network. It sees the host's files, read-only."""

import shutil
import subprocess
from pathlib import Path

from harness import Child

HERE = Path(__file__).parent
# In the order of loading.
MODULES = [
    *("virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci"),
    *("netfs", "fscache", "9pnet", "9pnet_virtio", "9p"),
]


def make_initramfs(kernel, folder):
    root = folder / "initramfs"
    for name in ("bin", "modules"):
        (root / name).mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin")
    shutil.copy(HERE / "init.sh", root / "init")
    for place, name in enumerate(MODULES):
        (module,) = kernel.rglob(f"{name}.ko")
        shutil.copy(module, root / "modules" / f"{place:02}.ko")
    archive = folder / "initramfs.cpio"
    pack = f"find . | busybox cpio -o -H newc > '{archive}'"
    subprocess.run(pack, shell=True, cwd=root, check=True, capture_output=True)
    return archive


class Machine(Child):
    def __init__(self, kernel, folder, variables):
        """`kernel` is an unpacked kernel package. Each script gets the `variables`."""
        self.shared = folder / "shared"
        self.shared.mkdir()
        self.console = folder / "console"
        self.preamble = "".join(f"{name}='{value}'\n" for name, value in variables.items())
        self.preamble += f"source '{HERE / 'guest.sh'}'\n"
        self.scripts = 0
        (image,) = kernel.glob("boot/vmlinuz-*")
        export = "local,security_model=none,multidevs=remap"
        super().__init__(
            [
                *("qemu-system-x86_64", "-accel", "tcg", "-smp", 1, "-m", "1G", "-nic", "none"),
                *("-nodefaults", "-display", "none", "-no-reboot"),
                *("-serial", f"file:{self.console}", "-serial", "stdio"),
                *("-kernel", image, "-initrd", make_initramfs(kernel, folder)),
                *("-append", "console=ttyS0 panic=-1 oops=panic quiet mitigations=off"),
                *("-virtfs", f"{export},path=/,mount_tag=host,readonly=on"),
                *("-virtfs", f"{export},path={self.shared},mount_tag=shared"),
            ]
        )

    def read_line(self):
        line = self.process.stdout.readline()
        assert line, f"the machine stopped:\n{self.console.read_text()}"
        return line.strip()

    def run(self, script):
        """Runs bash as root, with the functions of guest.sh. Returns the lines that it prints."""
        self.scripts += 1
        name = f"script{self.scripts}"
        (self.shared / name).write_text(self.preamble + script)
        print(name, file=self.process.stdin, flush=True)
        status = self.read_line()
        output, errors = ((self.shared / f"{name}.{end}").read_text() for end in ("out", "err"))
        assert status == "0", f"status {status}\n{output}{errors}{self.console.read_text()}"
        return output.splitlines()
