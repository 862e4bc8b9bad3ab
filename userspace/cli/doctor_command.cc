// torchtrace doctor
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "output/json_writer.h"
#include "record/diagnosis.h"
#include "record/privileges.h"

namespace torchtrace {
namespace {

std::string FormatText(const Diagnosis& diagnosis) {
  constexpr std::string_view kIndent = "        ";
  std::string text;
  const auto add = [&](const std::string& line) {
    text += Wrap(ToPrintable(line), OutputWidth(), kIndent);
  };
  for (const Check& check : diagnosis.checks) {
    const absl::Status& status = check.result.status();
    add(fmt::format("{:<8}{}: {}", status.ok() ? "ok" : "FAILED", check.subject,
                    status.ok() ? *check.result : CauseOf(status)));
    if (!RemedyOf(status).empty()) add("fix     " + RemedyOf(status));
  }
  add(diagnosis.ok()
          ? "Ready to record."
          : fmt::format("Recording will not work until that is mended. {}", kWorksWithoutBpf));
  return text;
}

std::string FormatJson(const Diagnosis& diagnosis) {
  JsonWriter json;
  json.Object([&] {
    json.Member("schema", 1);
    json.Member("ok", diagnosis.ok());
    json.Key("checks").Array([&] {
      for (const Check& check : diagnosis.checks) {
        json.Object([&] {
          json.Member("name", check.subject);
          json.Member("ok", check.result.ok());
          json.Member("detail", check.result.value_or(CauseOf(check.result.status())));
          json.Member("remedy", RemedyOf(check.result.status()));
        });
      }
    });
    json.Key("libraries").Array([&] {
      for (const auto& plan : diagnosis.libraries) {
        json.Object([&] {
          json.Member("path", plan->path);
          json.Member("ops", plan->ops.size());
          json.Member("unprobed_ops", plan->unprobed_ops.size());
          json.Member("exit_sites", plan->exit_sites);
          json.Member("emulated_exit_sites", plan->emulated_exit_sites);
          json.Key("op_names").Array([&] {
            for (const std::string& name : plan->op_names) json.Value(name);
          });
        });
      }
    });
  });
  return json.Take() + '\n';
}

}  // namespace

absl::StatusOr<int> Run(const DoctorCommand& command) {
  const Diagnosis diagnosis = Diagnose(command.pid);
  TT_RETURN_IF_ERROR(PrintResult(command.json ? FormatJson(diagnosis) : FormatText(diagnosis)));
  return diagnosis.ok() ? kExitDone : kExitFailed;
}

}  // namespace torchtrace
