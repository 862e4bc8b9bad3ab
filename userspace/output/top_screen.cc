#include "output/top_screen.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/text.h"
#include "output/top_text.h"

namespace torchtrace {
namespace {

constexpr char kEscape = '\x1b';

void AddLines(std::string_view text, std::vector<std::string>& lines) {
  for (size_t end = 0; (end = text.find('\n')) != text.npos; text.remove_prefix(end + 1)) {
    lines.emplace_back(text.substr(0, end));
  }
}

// An arrow or the like is ESC, then [ or O, then any digits and semicolons, then one more byte.
bool IsWholeKey(std::string_view key) {
  constexpr size_t kLongest = 16;
  if (key[0] != kEscape || key.size() >= kLongest) return true;
  return key.size() > 2 && key.back() >= '@';
}

}  // namespace

TopScreen::TopScreen(MachineUsage usage, TopOrder order) : order_(order) { Show(std::move(usage)); }

void TopScreen::Show(MachineUsage usage) {
  usage_ = std::move(usage);
  Arrange();
}

void TopScreen::Arrange() {
  const std::string chosen = rows_.empty() ? "" : rows_[cursor_].id;
  rows_ = TopRows(usage_, order_, folding_);
  const auto found = std::ranges::find(rows_, chosen, &TopRow::id);
  cursor_ = found != rows_.end() ? found - rows_.begin() : std::min(cursor_, rows_.size() - 1);
}

bool TopScreen::Type(std::string_view bytes) {
  for (const char byte : bytes) {
    // Escape alone does nothing.
    if (byte == kEscape || (key_.size() == 1 && byte != '[' && byte != 'O')) key_.clear();
    key_ += byte;
    if (!IsWholeKey(key_)) continue;
    if (key_ == "q") return false;
    if (key_.size() > 1) key_.replace(0, 2, "^");
    Press(key_);
    key_.clear();
  }
  return true;
}

void TopScreen::Fold(bool open) {
  const TopRow& row = rows_[cursor_];
  if (row.has_children && row.open != open) {
    folding_.open[row.id] = open;
    Arrange();
  } else if (!open && row.depth > 0) {
    while (rows_[cursor_].depth >= row.depth) --cursor_;
  }
}

void TopScreen::Press(std::string_view key) {
  constexpr std::string_view kOrderKeys = "mgtahfwn";  // As in TopOrder.
  static_assert(kOrderKeys.size() == kTopOrderNames.size());
  const size_t last = rows_.size() - 1;
  if (key == "^A" || key == "k") {
    cursor_ -= std::min<size_t>(cursor_, 1);
  } else if (key == "^B" || key == "j") {
    cursor_ = std::min(cursor_ + 1, last);
  } else if (key == "^5~") {
    cursor_ -= std::min(cursor_, page_);
  } else if (key == "^6~") {
    cursor_ = std::min(cursor_ + page_, last);
  } else if (key == "^H" || key == "^1~") {
    cursor_ = 0;
  } else if (key == "^F" || key == "^4~") {
    cursor_ = last;
  } else if (key == "^C" || key == "^D") {
    Fold(key == "^C");
  } else if (key == "\n" || key == "\r" || key == " ") {
    if (rows_[cursor_].has_children) Fold(!rows_[cursor_].open);
  } else if (key == "e" || key == "c") {
    folding_ = {.all_open = key == "e"};
    Arrange();
  } else if (key == "s") {
    order_ = static_cast<TopOrder>((static_cast<size_t>(order_) + 1) % kTopOrderNames.size());
    Arrange();
  } else if (kOrderKeys.find(key) != kOrderKeys.npos) {
    order_ = static_cast<TopOrder>(kOrderKeys.find(key));
    Arrange();
  }
}

std::string TopScreen::Draw(size_t width, size_t height) {
  constexpr size_t kAboveRows = 3;  // The table's headings, between rules.
  constexpr size_t kNarrowest = 20;
  const size_t layout_width = std::max(width, kNarrowest);
  std::vector<std::string> lines;
  AddLines(FormatTopSummary(usage_, layout_width), lines);
  std::vector<std::string> footer;
  for (const std::string& warning : usage_.warnings) {
    AddLines(Wrap(ToPrintable("Warning: " + warning), layout_width), footer);
  }
  const std::string hint = SnapshotHint(usage_, rows_[cursor_].process);
  if (!hint.empty()) footer.push_back(hint);
  footer.push_back(
      fmt::format("By {}  s sort  arrows move  Enter fold  e/c expand/close all  q quit",
                  kTopOrderNames.at(static_cast<size_t>(order_))));
  const size_t first_row_line = lines.size() + kAboveRows;
  const size_t taken = first_row_line + 1 + footer.size();
  page_ = std::min(std::max(height, taken + 1) - taken, rows_.size());
  first_shown_ = std::clamp(first_shown_, cursor_ - std::min(cursor_, page_ - 1),
                            std::min(cursor_, rows_.size() - page_));
  AddLines(FormatTopTable(std::span(rows_).subspan(first_shown_, page_), order_, layout_width),
           lines);
  lines.insert(lines.end(), footer.begin(), footer.end());
  if (lines.size() > height) lines[height - 1] = footer.back();  // It says how to quit.
  lines.resize(height);
  std::string frame;
  for (size_t i = 0; i < height; ++i) {
    const bool chosen = i == first_row_line + cursor_ - first_shown_;
    frame += fmt::format("\x1b[{};1H\x1b[K{}{}{}", i + 1, chosen ? "\x1b[7m" : "",
                         Shorten(lines[i], width), chosen ? "\x1b[m" : "");
  }
  return frame;
}

}  // namespace torchtrace
