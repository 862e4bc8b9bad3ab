#include "output/gpu_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_replace.h"
#include "analysis/category.h"
#include "base/text.h"
#include "output/report_view.h"
#include "output/tensor_text.h"

namespace torchtrace {
namespace {

bool UsesGpu(const Report& report) {
  return report.GpuTotal() != GpuUsage{} || !report.gpu.kernels.empty();
}

// A table of the first rows, with a line for the rest.
template <typename Row, typename Cells>
std::string FormatList(std::vector<GridColumn> columns, const std::vector<Row>& rows, size_t most,
                       size_t width, Cells cells_of) {
  if (rows.empty()) return "";
  for (const Row& row : std::span(rows).first(std::min(most, rows.size())))
    AddRow(columns, cells_of(row));
  std::string text = LayOutGrid(std::move(columns), width).text;
  if (rows.size() > most)
    text += Wrap(FormatCountOf(rows.size() - most, "more row") + " (--rows 0 shows all)", width);
  return text;
}

std::string Line(const std::string& location) { return ToPrintable(WithoutFolders(location)); }

// Templates run to thousands of characters, and tell the most at their start.
std::string ShortKernelName(const std::string& name, size_t width) {
  const std::string plain = absl::StrReplaceAll(
      name, {{"void ", ""}, {"at::native::", ""}, {"(anonymous namespace)::", ""}, {"c10::", ""}});
  return ToPrintable(plain.size() > width ? plain.substr(0, width - 3) + "..." : plain);
}

std::string FormatKernels(const GpuReport& gpu, size_t rows, size_t width) {
  const size_t name_width = std::clamp<size_t>(width / 2, 30, 100);
  return FormatList({{"Kernel", {}, true, 9},
                     {"CUDA %", {}, false, 4},
                     {"CUDA total", {}, false, 8},
                     {"CUDA time avg", {}, false, 1},
                     {"# of Calls", {}, false, 5},
                     {"Top Op", {}, true, 3},
                     {"Top Line", {}, true, 2}},
                    gpu.kernels, rows, width,
                    [&](const KernelRow& row) -> std::vector<std::string> {
                      return {ShortKernelName(row.name, name_width),
                              FormatShare(row.time, gpu.time),
                              FormatDuration(row.time),
                              FormatDuration(row.time / static_cast<Nanos>(row.count)),
                              std::to_string(row.count),
                              ToPrintable(row.op),
                              Line(row.location)};
                    });
}

std::string FormatDevice(const DeviceRow& device, size_t rows, size_t width) {
  const Nanos whole = device.busy + device.idle;
  std::string text = fmt::format(
      "{} of PID {}: busy {} ({}), idle {} ({}). Compute {}, copies and memsets {}",
      NameOf(device.device), device.pid, FormatDuration(device.busy),
      FormatShare(device.busy, whole), FormatDuration(device.idle), FormatShare(device.idle, whole),
      FormatDuration(device.compute), FormatDuration(device.transfer));
  if (device.communication > 0) {
    text += fmt::format(", communication {} ({} with no compute beside it)",
                        FormatDuration(device.communication),
                        FormatDuration(device.exposed_communication));
  }
  if (rows == 0) return Wrap(text, width);
  return Wrap(text, width) +
         FormatList({{"While it was idle, the host was in", {}, true, 4},
                     {"Idle %", {}, false, 1},
                     {"Idle", {}, false, 3},
                     {"Line", {}, true, 2}},
                    device.gaps, rows, width, [&](const IdleRow& row) -> std::vector<std::string> {
                      const char* otherwise =
                          row.location.empty() ? "(no op)" : "(Python, on its way to the line)";
                      return {row.during.empty() ? otherwise : ToPrintable(row.during),
                              FormatShare(row.time, device.idle), FormatDuration(row.time),
                              Line(row.location)};
                    });
}

std::string FormatWaits(const Report& report, size_t rows, size_t width) {
  const bool has_several = report.coverage.process_count > 1;
  return FormatList(
      {{"Waits for the GPU, in", {}, true, 4},
       {"Blocked", {}, false, 3},
       {"# of Waits", {}, false, 1},
       {"Line", {}, true, 2}},
      report.gpu.waits, rows, width, [&](const WaitRow& row) -> std::vector<std::string> {
        return {ToPrintable(row.op) + (has_several ? fmt::format(" (PID {})", row.pid) : ""),
                FormatDuration(row.time), std::to_string(row.count), Line(row.location)};
      });
}

void WriteDeviceRow(JsonWriter& json, const DeviceRow& device, size_t rows) {
  json.Member("pid", device.pid);
  json.Member("device", NameOf(device.device));
  json.Member("busy_ns", device.busy);
  json.Member("idle_ns", device.idle);
  json.Member("compute_ns", device.compute);
  json.Member("communication_ns", device.communication);
  json.Member("exposed_communication_ns", device.exposed_communication);
  json.Member("transfer_ns", device.transfer);
  json.Key("gaps").Objects(
      device.gaps,
      [&](const IdleRow& gap) {
        json.Member("during", gap.during);
        json.Member("location", gap.location);
        json.Member("idle_ns", gap.time);
      },
      rows);
}

}  // namespace

std::string FormatGpuText(const Report& report, size_t rows, size_t width) {
  constexpr size_t kShortList = 5;
  constexpr size_t kKernelList = 10;
  if (!UsesGpu(report)) return "";
  const GpuReport& gpu = report.gpu;
  const size_t few = rows == kUnlimited ? rows : std::min(rows, kShortList);
  std::string text =
      '\n' + FormatKernels(gpu, rows == kUnlimited ? rows : std::min(rows, kKernelList), width);
  if (gpu.unlaunched > 0) {
    text += Wrap(fmt::format("In no op's row, since the launch was not seen: {} of those, with {}",
                             FormatCount(gpu.unlaunched), FormatDuration(gpu.unlaunched_time)),
                 width);
  }
  if (gpu.untimed > 0) {
    text += Wrap(fmt::format("In no figure: {} that had not finished, or could not be timed",
                             FormatCountOf(gpu.untimed, "kernel or copy", "kernels and copies")),
                 width);
  }
  // Ranks are many and alike, so the first stands for them.
  for (const DeviceRow& device : gpu.devices)
    text += FormatDevice(device, rows == kUnlimited || &device == &gpu.devices.front() ? few : 0,
                         width);
  text += FormatWaits(report, few, width);
  const GpuUsage total = report.GpuTotal();
  text += Wrap(fmt::format("Launches: {}. Blocked on the GPU: {}", FormatCount(total.launches),
                           FormatDuration(total.wait)),
               width);
  if (!report.coverage.has_shim)
    text += Wrap(fmt::format("There are no kernel times, since the job has no CUPTI shim. {}",
                             kHowToGetKernelTimes),
                 width);
  return text;
}

void WriteGpu(JsonWriter& json, const Report& report, size_t rows) {
  if (!UsesGpu(report)) return;
  const GpuReport& gpu = report.gpu;
  const Coverage& coverage = report.coverage;
  json.Key("gpu").Object([&] {
    json.Member("has_kernel_times", coverage.has_gpu_times);
    json.Member("gpu_ns", gpu.time);
    json.Member("launches", report.GpuTotal().launches);
    json.Member("launches_with_no_record", coverage.launches.unanswered());
    json.Member("dropped_records", coverage.dropped_gpu_work);
    json.Member("untimed_records", gpu.untimed);
    json.Member("records_with_no_launch", gpu.unlaunched);
    json.Member("gpu_ns_with_no_launch", gpu.unlaunched_time);
    json.Key("kernels").Objects(
        gpu.kernels,
        [&](const KernelRow& kernel) {
          json.Member("name", kernel.name);
          json.Member("kind", NameOf(kernel.kind));
          json.Member("count", kernel.count);
          json.Member("gpu_ns", kernel.time);
          json.Member("bytes", kernel.bytes);
          json.Member("op", kernel.op);
          json.Member("location", kernel.location);
        },
        rows);
    json.Key("devices").Objects(
        gpu.devices, [&](const DeviceRow& device) { WriteDeviceRow(json, device, rows); });
    json.Key("waits").Objects(
        gpu.waits,
        [&](const WaitRow& wait) {
          json.Member("pid", wait.pid);
          json.Member("op", wait.op);
          json.Member("location", wait.location);
          json.Member("count", wait.count);
          json.Member("wait_ns", wait.time);
          json.Member("idle_after_ns", wait.idle_after);
        },
        rows);
  });
}

}  // namespace torchtrace
