// The command line as data, from which the man page and the shells' completions are made.
#pragma once

#include <string>
#include <vector>

namespace torchtrace {

struct OptionGrammar {
  std::string letter;  // Without dashes, as is `name`. Empty if it has none.
  std::string name;
  std::string value;  // What it takes, such as FILE. Empty for a flag.
  std::vector<std::string> choices;
  std::string help;

  bool takes_path() const { return value == "FILE" || value == "OUT" || value == "PATH"; }
  bool takes_pid() const { return value == "PID"; }
};

// An argument that is no option. All are captures.
struct OperandGrammar {
  std::string name;
  bool is_required = false;
  bool repeats = false;
};

struct CommandGrammar {
  std::string name;  // Empty for recording.
  std::string help;
  std::vector<OperandGrammar> operands;
  std::vector<OptionGrammar> options;

  bool reads_capture() const { return !operands.empty(); }
};

struct Grammar {
  CommandGrammar recording;
  std::vector<CommandGrammar> subcommands;
};

}  // namespace torchtrace
