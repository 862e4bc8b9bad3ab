// The live view of `top`: what its keys do, and the lines that it shows.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "output/top_rows.h"

namespace torchtrace {

class TopScreen {
 public:
  TopScreen(MachineUsage usage, TopOrder order);
  TopScreen(const TopScreen&) = delete;  // Its rows point into it.
  TopScreen& operator=(const TopScreen&) = delete;

  void Show(MachineUsage usage);

  // Takes bytes from a terminal, which may end within a key. False if they ask to quit.
  bool Type(std::string_view bytes);

  // What to write to a terminal of this size to replace all that it shows.
  std::string Draw(size_t width, size_t height);

 private:
  void Press(std::string_view key);
  void Fold(bool open);
  // Keeps the cursor on its row, wherever that has moved.
  void Arrange();

  MachineUsage usage_;
  TopOrder order_;
  TopFolding folding_;
  std::vector<TopRow> rows_;
  size_t cursor_ = 0;
  size_t first_shown_ = 0;
  size_t page_ = 1;
  std::string key_;  // The start of one.
};

}  // namespace torchtrace
