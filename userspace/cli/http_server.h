// A read-only HTTP server on a thread of its own. docs/serve.md gives its limits.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include "base/status.h"
#include "base/units.h"

namespace torchtrace {

struct ListenAddress {
  std::string host = "127.0.0.1";  // Numeric.
  uint16_t port = 9753;
};

// "HOST:PORT", "[IPV6]:PORT", or ":PORT" or "PORT" for loopback.
absl::StatusOr<ListenAddress> ParseListenAddress(std::string_view text);

struct HttpRequest {
  std::string path;
  std::map<std::string, std::string> query;  // As they came, with no decoding.
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  std::string_view type = "text/plain; charset=utf-8";
};

// `make` is called after the delay, and never if the client leaves first.
struct HttpAnswer {
  std::function<HttpResponse()> make;
  Nanos delay = 0;
};

class HttpServer {
 public:
  using Handler = std::function<HttpAnswer(const HttpRequest&)>;

  // Connections wait until Start.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Listen(const ListenAddress& address);
  HttpServer() = default;
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  virtual ~HttpServer() = default;

  // With the port that it got, if it asked for 0.
  virtual std::string url() const = 0;
  virtual bool is_on_loopback() const = 0;
  // `handler` gets GET and HEAD requests, one at a time.
  virtual void Start(Handler handler) = 0;
};

}  // namespace torchtrace
