#include "man_page.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace torchtrace {
namespace {

constexpr const char* kOpening = ".TH TORCHTRACE 1 \"\" \"torchtrace " TORCHTRACE_VERSION R"("
.nh
.ad l
.SH NAME
torchtrace \- show where a running PyTorch job's time and memory go
.SH SYNOPSIS
.nf
\fBtorchtrace \-p\fR \fIPID\fR[,\fIPID\fR...] [\fIoptions\fR]
\fBtorchtrace\fR [\fIoptions\fR] \fB\-\-\fR \fICOMMAND\fR...
\fBtorchtrace \-a\fR [\fIoptions\fR]
)";

constexpr const char* kDescription = R"(.fi
.SH DESCRIPTION
torchtrace watches a PyTorch job from outside, with eBPF. The job needs no change or restart.
The first three forms record a running job, a command that they start, or every PyTorch process.
They need root, write a capture, and end by printing its report.
Results go to standard output, and all else to standard error.
.SH RECORDING OPTIONS
)";

constexpr const char* kClosing = R"(.SH EXIT STATUS
0 when done, 1 on failure and 2 for wrong usage. With \fICOMMAND\fR, its status.
\fBdiff\fR also exits with 1 for a rise beyond \fB\-\-fail\-above\fR.
.SH ENVIRONMENT
.TP
.BR SUDO_UID ", " SUDO_GID
The user who owns the outputs, and as whom \fICOMMAND\fR runs.
.TP
.B CUDA_INJECTION64_PATH
Set for \fICOMMAND\fR, unless it is set already, so that CUDA loads the shim that times kernels.
.TP
.B COLUMNS
The width of tables that do not go to a terminal.
.TP
.B TORCHTRACE_DEBUG
If set, shows libbpf's messages and the verifier's log.
.SH FILES
These are under the prefix that torchtrace is installed in.
.TP
.I lib/torchtrace/libtorchtrace_cupti.so
The shim. It may also lie beside the program.
.TP
.I share/doc/torchtrace
The manual, and the licences of the libraries that are linked in.
)";

// The first escape keeps a dot or a quote at the start of a line from being a request.
std::string Roff(const std::string& text) {
  return "\\&" + absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}});
}

std::string OperandList(const CommandGrammar& command) {
  std::string text;
  for (const OperandGrammar& operand : command.operands) {
    const std::string name =
        absl::StrCat("\\fI", operand.name, "\\fR", operand.repeats ? "..." : "");
    absl::StrAppend(&text, " ", operand.is_required ? name : "[" + name + "]");
  }
  return text;
}

std::string OptionList(const CommandGrammar& command) {
  std::string text;
  for (const OptionGrammar& option : command.options) {
    text += ".TP\n";
    if (!option.letter.empty()) absl::StrAppend(&text, "\\fB\\-", option.letter, "\\fR, ");
    absl::StrAppend(&text, "\\fB", Roff("--" + option.name), "\\fR");
    if (!option.value.empty()) absl::StrAppend(&text, " \\fI", option.value, "\\fR");
    absl::StrAppend(&text, "\n", Roff(option.help), ".\n");
    if (!option.choices.empty() && option.help.find(option.choices.back()) == std::string::npos)
      absl::StrAppend(&text, "One of ", Roff(absl::StrJoin(option.choices, ", ")), ".\n");
  }
  return text;
}

}  // namespace

std::string ManPage(const Grammar& grammar) {
  std::string page = kOpening;
  for (const CommandGrammar& command : grammar.subcommands) {
    absl::StrAppend(&page, "\\fBtorchtrace ", command.name, "\\fR", OperandList(command),
                    " [\\fIoptions\\fR]\n");
  }
  absl::StrAppend(&page, kDescription, OptionList(grammar.recording), ".SH COMMANDS\n");
  for (const CommandGrammar& command : grammar.subcommands) {
    absl::StrAppend(&page, ".SS ", command.name, "\n", Roff(command.help), ".\n",
                    OptionList(command));
  }
  return page + kClosing;
}

}  // namespace torchtrace
