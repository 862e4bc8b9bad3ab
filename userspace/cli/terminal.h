// The whole terminal, for a live view. It is given back on exit and for as long as a stop lasts.
#pragma once

#include <termios.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/status.h"
#include "base/units.h"

namespace torchtrace {

class Terminal {
 public:
  struct Input {
    std::string typed;
    bool ended = false;  // By a signal, or because the terminal has gone.
  };
  struct Size {
    size_t width = 0;
    size_t height = 0;
  };

  // Whether standard input and output are a terminal that can move its cursor.
  static bool IsUsable();
  static Size CurrentSize();

  Terminal() = default;
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { GiveBack(); }

  // For the rest of the process's life.
  absl::Status CaptureSignals();

  // Does nothing in the background.
  void Draw(std::string_view frame);

  // Returns early for keys, and when the screen needs drawing again.
  Input Wait(Nanos longest);

 private:
  void Take();
  void GiveBack();
  void Stop();

  UniqueFd signals_;
  std::optional<termios> saved_;  // Present while the terminal is taken.
};

}  // namespace torchtrace
