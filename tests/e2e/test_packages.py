"""The tarball, the .deb and the wheel, each installed outside the checkout, and what they hold."""

import re
import sys
from contextlib import closing
from pathlib import Path

import pytest

from harness import ROOT, TARGETS, Target, Torchtrace, counts, output_of

SHIM = "lib/torchtrace/libtorchtrace_cupti.so"
OLDEST_GLIBC = (2, 35)
COMPLETE_IN_ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u"
# Each candidate is printed in place of being offered.
zpty -w shell 'compadd() {
  local -a found
  ((${@[(I)-[OAD]]})) && { builtin compadd "$@"; return }
  builtin compadd -O found "$@"; print -l "" FOUND:${^found}
}
finish() { _main_complete; print "\nFINI""SHED" }
zle -C try complete-word finish; bindkey "^I" try'
zpty -w -n shell "$2"$'\t'
while zpty -r shell line && [[ $line != FINISHED* ]]; do
  [[ $line != FOUND:* ]] || print -r -- ${${line#FOUND:}%%[[:space:]]*}
done
zpty -d shell
"""
COMPLETE_IN_BASH = """
source "$1/torchtrace"
read -ra COMP_WORDS <<<"$2"
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_torchtrace
printf '%s\\n' "${COMPREPLY[@]}"
"""
COMPLETE_IN_FISH = "source $argv[1]/torchtrace.fish; complete -C $argv[2] | cut -f1"
SHELLS = {
    "bash": (["bash", "-c", COMPLETE_IN_BASH, "bash"], "bash-completion/completions"),
    "zsh": (["zsh", "-f", "-c", COMPLETE_IN_ZSH, "zsh"], "zsh/site-functions"),
    "fish": (["fish", "--no-config", "-c", COMPLETE_IN_FISH], "fish/vendor_completions.d"),
}


@pytest.fixture(scope="module")
def packages(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("packages")
    output_of(ROOT / "tools/package.sh", request.config.getoption("build"), out)
    return out


def install_tarball(packages, folder):
    (tarball,) = packages.glob("*.tar.gz")
    output_of("tar", "xf", tarball, "--strip-components=1", "-C", folder)
    return folder


def install_deb(packages, folder):
    """Into a system that has glibc 2.35 and no other package."""
    (deb,) = packages.glob("*.deb")
    database = folder / "var/lib/dpkg"
    database.mkdir(parents=True)
    (database / "status").write_text(
        "Package: libc6\nStatus: install ok installed\nArchitecture: amd64\nVersion: 2.35\n"
    )
    output_of("dpkg", f"--root={folder}", f"--log={folder}/log", "--install", deb)
    return folder / "usr"


def install_wheel(packages, folder):
    (wheel,) = packages.glob("*-py3-none-manylinux_2_*_x86_64.whl")
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    output_of(*pip, "install", "--no-index", wheel)
    return folder


@pytest.fixture(scope="module")
def job(python, on_the_stand_in):
    with closing(Target([*on_the_stand_in, python, TARGETS / "gpu.py"])) as target:
        yield target.wait_until_ready()


@pytest.mark.parametrize("install", [install_tarball, install_deb, install_wheel])
def test_a_package_traces_a_job_and_its_kernels(packages, folder, adopt, job, install):
    prefix = install(packages, folder)
    torchtrace = Torchtrace(prefix / "bin/torchtrace", folder, adopt)
    found = torchtrace.run("--", "printenv", "CUDA_INJECTION64_PATH").stdout
    assert found == f"{prefix / SHIM}\n"
    tracer = torchtrace.attach(job, "--inject")
    job.call("train", 2)
    job.call("synchronize")
    report = tracer.report()
    assert counts(report)["Optimizer.step#Adam.step"] == 2
    assert sum(row["self_gpu_ns"] for row in report["ops"]) > 0

    version = torchtrace.run("--version").stdout.split()[1]
    assert len(list(packages.glob(f"torchtrace[-_]{version}[-_]*"))) == 3
    assert "--budget" in output_of("man", "-M", prefix / "share/man", "torchtrace")
    for script in ("bash-completion/*/torchtrace", "zsh/*/_torchtrace", "fish/*/torchtrace.fish"):
        assert list((prefix / "share").glob(script))
    notices = prefix / "share/doc/torchtrace/third-party"
    libraries = re.findall(r"^(\S+)=\S+$", (notices / "README").read_text(), re.MULTILINE)
    assert {"abseil", "capstone", "elfutils", "libbpf", "zlib"} <= set(libraries)
    for name in (*libraries, "common-licenses/LGPL-3", "common-licenses/GPL-3"):
        assert (notices / name).stat().st_size > 0


@pytest.mark.parametrize("file", ["bin/torchtrace", SHIM])
def test_it_needs_only_an_old_glibc(binary, file):
    headers = output_of("objdump", "-p", binary.parents[1] / file)
    needed = {name.split(".so")[0] for name in re.findall(r"NEEDED +(\S+)", headers)}
    assert needed <= {"libc", "libm", "libdl", "libpthread", "ld-linux-x86-64"}
    assert not re.search("RPATH|RUNPATH", headers)
    versions = re.findall(r"^ +0x\w+ 0x\w+ \d+ (\S+)$", headers, re.MULTILINE)
    assert versions
    for version in versions:
        assert re.fullmatch(r"GLIBC_[\d.]+", version)
        assert tuple(map(int, version.split("_")[1].split("."))) <= OLDEST_GLIBC


def test_the_shim_may_lie_beside_the_program(binary, folder, adopt):
    output_of("cp", binary, binary.parents[1] / SHIM, folder)
    torchtrace = Torchtrace(folder / "torchtrace", folder, adopt)
    found = torchtrace.run("--", "printenv", "CUDA_INJECTION64_PATH").stdout
    assert found == f"{folder / Path(SHIM).name}\n"


def test_the_man_page_has_every_option_and_no_warning(torchtrace, binary):
    page = binary.parents[1] / "share/man/man1/torchtrace.1"
    text = output_of("sh", "-c", 'groff -man -ww -Tascii -P-cbou "$0" 2>&1', page)
    assert "warning" not in text
    assert "torchtrace report FILE... [options]" in text
    assert "torchtrace diff BEFORE AFTER [options]" in text
    commands = re.findall(
        r"^  (\w+) ", torchtrace.run("--help").stdout.split("Subcommands:")[1], re.M
    )
    assert "export" in commands
    for command in ([], *([name] for name in commands)):
        for option in re.findall(r"--\w[\w-]*", torchtrace.run(*command, "--help").stdout):
            assert option in text


@pytest.mark.parametrize("shell", SHELLS)
def test_completions(binary, folder, shell):
    command, scripts = SHELLS[shell]
    (folder / "job.ttrace").touch()
    for typed, offered in {
        "mem": {"memory"},
        "--bud": {"--budget"},
        "--sort-by self_cpu_t": {"self_cpu_time_total"},
        "-o jo": {"job.ttrace"},
        "report jo": {"job.ttrace"},
        "report job.ttrace job.ttrace jo": {"job.ttrace"},
        "diff job.ttrace jo": {"job.ttrace"},
        "diff job.ttrace job.ttrace --flamegraph jo": {"job.ttrace"},
        "export job.ttrace --f": {"--format"},
        "export job.ttrace --format f": {"folded", "flamegraph"},
        "top --sort-by gro": {"growth"},
        "--exact -- printen": {"printenv"},
    }.items():
        arguments = (binary.parents[1] / "share" / scripts, f"torchtrace {typed}")
        environment = {"PATH": f"{binary.parent}:/usr/bin:/bin", "HOME": str(folder)}
        found = output_of(*command, *arguments, cwd=folder, env=environment)
        assert set(found.split()) == offered, typed


def test_no_document_names_the_package_of_that_name_on_pypi():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        assert not re.search(
            r"\b(install|add|uvx)( -\S+)* torchtrace(?![-_./\w])", page.read_text()
        )
