// A file that a command writes: private, owned by the user who ran sudo, and put in place only
// once it is worth more than whatever had its name.
#pragma once

#include <memory>
#include <string>

#include "base/file.h"
#include "base/status.h"

namespace torchtrace {

class OutputFile {
 public:
  // A device or a FIFO is written as it is. A symbolic link is refused, and so is another
  // user's FIFO.
  static absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  // Removes the file unless it was published.
  ~OutputFile();

  int fd() const { return fd_.get(); }
  const std::string& path() const { return path_; }

  // Gives the file its name. Writing may go on.
  absl::Status Publish();

 private:
  OutputFile(std::string path, UniqueFd folder, std::string name)
      : path_(std::move(path)), folder_(std::move(folder)), name_(std::move(name)) {}

  absl::Status OpenInPlace();
  absl::Status OpenUnpublished();
  absl::Status CannotWrite(int error) const;
  std::string DescriptorPath() const;

  std::string path_;
  UniqueFd folder_;
  std::string name_;
  // Until it is published it has no name, or where that cannot be, a temporary one.
  bool is_unnamed_ = false;
  std::string temporary_name_;
  UniqueFd fd_;
};

}  // namespace torchtrace
