#include "absl/strings/str_split.h"
#include "base/text.h"
#include "output/report_json.h"
#include "output/report_table.h"
#include "support.h"

namespace torchtrace {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

Report OneOfEach(const std::string& long_name) {
  constexpr NameId kOther{4};
  return ReportOf(Recording({Name{kOther, long_name}, Enter(0, kLinear), Enter(1000, kAddmm),
                             TensorAlloc{1001, kMain, 1, 2048}, Exit(4000), Exit(4000),
                             Enter(5000, kOther), Exit(5000), Enter(5000, kOther), Exit(5000)},
                            8000));
}

TEST(ReportTable, HasTorchProfilersColumns) {
  const std::string table = FormatReportTable(OneOfEach("aten::empty"), {}, kUnlimited);
  EXPECT_THAT(table,
              ContainsRegex("Name +Self CPU % +Self CPU +CPU total % +CPU total +CPU time avg"
                            " +CPU Mem +Self CPU Mem +CPU Freed +# of Calls\n"));
  EXPECT_THAT(table, ContainsRegex("aten::linear +25.00% +1.000us +100.00% +4.000us +4.000us"
                                   " +2.00 KiB +0 B +0 B +1\n"));
  EXPECT_THAT(table, HasSubstr("Outside any op: 4.000us (50.00%"));
  EXPECT_THAT(table, HasSubstr("Lost events: 0"));
}

TEST(ReportTable, FitsEveryWidthAndKeepsTheSortedColumn) {
  const Report report = OneOfEach("aten::" + std::string(150, 'x') + "訓練");
  for (size_t width = 20; width < 260; ++width) {
    const std::string table =
        FormatReportTable(report, {.sort_by = Measure::kSelfAllocated}, width);
    EXPECT_THAT(table, ContainsRegex("Self CPU Mem( +CPU Freed)?( +# of Calls)?\n-")) << width;
    for (const std::string& line : std::vector<std::string>(absl::StrSplit(table, '\n'))) {
      ASSERT_LE(DisplayWidth(line), width) << table;
    }
  }
}

TEST(ReportTable, SaysWhatItLeavesOut) {
  const std::string table =
      FormatReportTable(OneOfEach("e"), {.sort_by = Measure::kCount, .rows = 1}, 80);
  EXPECT_THAT(table, Not(HasSubstr("aten::addmm")));
  EXPECT_THAT(table, HasSubstr("2 more rows"));
  EXPECT_THAT(table, HasSubstr("Too narrow for: CPU total %"));
}

TEST(ReportOutput, NamesStayText) {
  const Report report = OneOfEach("\x1b[2J\"\xff");
  EXPECT_THAT(FormatReportTable(report, {}, kUnlimited), Not(HasSubstr("\x1b")));
  EXPECT_THAT(FormatReportJson(report, {}), HasSubstr("\"\\u001B[2J\\\"\xEF\xBF\xBD\""));
}

}  // namespace
}  // namespace torchtrace
