#include "completions.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace torchtrace {
namespace {

constexpr const char* kBashScript = R"sh(# Completions for torchtrace, made from its parser.
_torchtrace() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} words='' paths='' i
  for ((i = 1; i < COMP_CWORD; i++)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then
      _command_offset $((i + 1))
    elif ((i + 1 == COMP_CWORD)); then
      mapfile -t COMPREPLY < <(compgen -c -- "$word")
    else
      compopt -o default 2>/dev/null
    fi
    return
  done
  case ${COMP_WORDS[1]} in
@CASES@  esac
  ((COMP_CWORD > 1)) || words+=' @COMMANDS@'
  if [[ $paths && $word != -* ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -- "$word")
  else
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
  fi
}
complete -F _torchtrace torchtrace
)sh";

constexpr const char* kZshScript = R"sh(#compdef torchtrace
# Completions for torchtrace, made from its parser.
local separator=${words[(i)--]}
if ((separator < CURRENT)); then
  shift $separator words
  ((CURRENT -= separator))
  _normal
  return
fi
if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
  local -a subcommands=(
@COMMANDS@  )
  _describe command subcommands
  return
fi
case $words[2] in
@CASES@esac
)sh";

constexpr const char* kFishOpening = R"sh(# Completions for torchtrace, made from its parser.

# Whether the subcommand is the one given. With none given, whether this is a recording's options.
function __torchtrace_in
    set -l words (commandline -opc)
    contains -- -- $words; and return 1
    if set -q argv[1]
        test "$words[2]" = $argv[1]
    else
        not contains -- "$words[2]" @COMMANDS@
    end
end

function __torchtrace_command
    set -l words (commandline -opc) (commandline -ct)
    set -e words[1..(contains -i -- -- $words)]
    complete -C "$words"
end

complete -c torchtrace -f
complete -c torchtrace -n 'contains -- -- (commandline -opc)' -a '(__torchtrace_command)'
)sh";

// All three shells read this alike, as long as the text has no backslash.
std::string Quoted(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

std::string SubcommandNames(const Grammar& grammar) {
  return absl::StrJoin(grammar.subcommands, " ",
                       [](std::string* out, const CommandGrammar& each) { *out += each.name; });
}

std::vector<std::string> Spellings(const OptionGrammar& option) {
  if (option.letter.empty()) return {"--" + option.name};
  return {"-" + option.letter, "--" + option.name};
}

std::string BashValues(const OptionGrammar& option) {
  if (option.takes_path()) return "paths=1";
  if (option.takes_pid()) return "words=$(cd /proc && echo [0-9]*)";
  return "words=" + Quoted(absl::StrJoin(option.choices, " "));
}

std::string BashCase(const CommandGrammar& command) {
  std::string text =
      absl::StrCat("    ", command.name.empty() ? "*" : command.name, ")\n      case $before in\n");
  std::vector<std::string> all;
  for (const OptionGrammar& option : command.options) {
    all.push_back(absl::StrJoin(Spellings(option), " "));
    if (option.value.empty()) continue;
    absl::StrAppend(&text, "        ", absl::StrJoin(Spellings(option), " | "), ") ",
                    BashValues(option), " ;;\n");
  }
  // A subcommand's name may still be the start of what is being typed.
  return absl::StrCat(text, "        *) words=", Quoted(absl::StrJoin(all, " ")),
                      command.reads_capture() ? "; ((COMP_CWORD == 1)) || paths=1" : "",
                      " ;;\n      esac\n      ;;\n");
}

std::string ZshEscaped(const std::string& text) {
  return absl::StrReplaceAll(text, {{":", "\\:"}, {"[", "\\["}, {"]", "\\]"}});
}

std::string ZshValues(const OptionGrammar& option) {
  if (option.value.empty()) return "";
  const std::string action = option.takes_path()  ? "_files"
                             : option.takes_pid() ? "_pids"
                             : option.choices.empty()
                                 ? " "
                                 : "(" + absl::StrJoin(option.choices, " ") + ")";
  return absl::StrCat(":", ZshEscaped(option.value), ":", action);
}

std::string ZshCase(const CommandGrammar& command) {
  std::string text = command.name.empty()
                         ? "  *)\n"
                         : "  " + command.name + ")\n    shift words\n    ((CURRENT--))\n";
  text += "    _arguments";
  for (const OptionGrammar& option : command.options) {
    for (const std::string& spelling : Spellings(option)) {
      absl::StrAppend(
          &text, " \\\n      ",
          Quoted(absl::StrCat(spelling, "[", ZshEscaped(option.help), "]", ZshValues(option))));
    }
  }
  for (const OperandGrammar& operand : command.operands)
    absl::StrAppend(&text, " \\\n      '", operand.repeats ? "*" : "", ":capture:_files'");
  return text + "\n    ;;\n";
}

std::string FishValues(const OptionGrammar& option) {
  if (option.value.empty()) return "";
  if (option.takes_path()) return " -r -F";
  if (option.takes_pid()) return " -x -a '(__fish_complete_pids)'";
  return option.choices.empty() ? " -x" : " -x -a " + Quoted(absl::StrJoin(option.choices, " "));
}

std::string FishRules(const CommandGrammar& command) {
  const std::string start = "complete -c torchtrace -n '__torchtrace_in " + command.name + "'";
  std::string text = command.reads_capture() ? start + " -F\n" : "";
  for (const OptionGrammar& option : command.options) {
    absl::StrAppend(&text, start, option.letter.empty() ? "" : " -s ", option.letter, " -l ",
                    option.name, FishValues(option), " -d ", Quoted(option.help), "\n");
  }
  return text;
}

}  // namespace

std::string BashCompletions(const Grammar& grammar) {
  std::string cases;
  for (const CommandGrammar& command : grammar.subcommands) cases += BashCase(command);
  cases += BashCase(grammar.recording);
  return absl::StrReplaceAll(kBashScript,
                             {{"@CASES@", cases}, {"@COMMANDS@", SubcommandNames(grammar)}});
}

std::string ZshCompletions(const Grammar& grammar) {
  std::string cases;
  std::string commands;
  for (const CommandGrammar& command : grammar.subcommands) {
    cases += ZshCase(command);
    absl::StrAppend(&commands, "    ", Quoted(command.name + ":" + command.help), "\n");
  }
  cases += ZshCase(grammar.recording);
  return absl::StrReplaceAll(kZshScript, {{"@CASES@", cases}, {"@COMMANDS@", commands}});
}

std::string FishCompletions(const Grammar& grammar) {
  std::string text = absl::StrReplaceAll(kFishOpening, {{"@COMMANDS@", SubcommandNames(grammar)}});
  text += FishRules(grammar.recording);
  for (const CommandGrammar& command : grammar.subcommands) {
    absl::StrAppend(&text, "complete -c torchtrace -n 'test (count (commandline -opc)) = 1' -a ",
                    command.name, " -d ", Quoted(command.help), "\n", FishRules(command));
  }
  return text;
}

}  // namespace torchtrace
