#include "cli/http_server.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <list>
#include <thread>
#include <utility>

// Boost 1.74 needs <utility> first.
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace torchtrace {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using Tcp = asio::ip::tcp;

constexpr size_t kMostConnections = 32;
constexpr size_t kMostDelayedAnswers = 8;
constexpr uint32_t kMostHeaderBytes = 8192;
constexpr std::chrono::seconds kTimeToAsk(5);
constexpr std::chrono::seconds kTimeToTakeAnswer(30);

HttpRequest RequestFor(const std::string& target) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(target, absl::MaxSplits('?', 1));
  HttpRequest request{parts.first};
  for (const absl::string_view pair : absl::StrSplit(parts.second, '&', absl::SkipEmpty())) {
    request.query.insert(
        std::pair<std::string, std::string>(absl::StrSplit(pair, absl::MaxSplits('=', 1))));
  }
  return request;
}

// One request and its answer. It lives for as long as something waits on its socket or its timer.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  enum class Stage { kAsking, kDelayed, kAnswering, kClosed };

  Exchange(Tcp::socket socket, HttpServer::Handler asked)
      : socket_(std::move(socket)), timer_(socket_.get_executor()), asked_(std::move(asked)) {}

  Stage stage() const { return stage_; }

  void Read() {
    parser_.header_limit(kMostHeaderBytes);
    CloseAfter(kTimeToAsk);
    http::async_read_header(socket_, buffer_, parser_,
                            [self = shared_from_this()](error_code error, size_t /*bytes*/) {
                              if (self->stage_ == Stage::kAsking) self->OnRequest(error);
                            });
  }

  void Answer(HttpResponse answer) {
    stage_ = Stage::kAnswering;
    response_.result(answer.status);
    response_.set(http::field::content_type, std::string(answer.type));
    response_.set("X-Content-Type-Options", "nosniff");
    response_.keep_alive(false);
    response_.content_length(answer.body.size());
    if (parser_.get().method() != http::verb::head) response_.body() = std::move(answer.body);
    CloseAfter(kTimeToTakeAnswer);
    http::async_write(
        socket_, response_,
        [self = shared_from_this()](error_code /*error*/, size_t /*bytes*/) { self->Close(); });
  }

  void Close() {
    stage_ = Stage::kClosed;
    error_code ignored;
    // Closing with bytes unread sends a reset, which could overtake the answer but for this.
    socket_.shutdown(Tcp::socket::shutdown_send, ignored);
    socket_.close(ignored);
    timer_.cancel();
  }

 private:
  void OnRequest(error_code error) {
    if (error == http::error::header_limit || error == http::error::buffer_overflow)
      return Answer({431, fmt::format("A request may have {} bytes.\n", kMostHeaderBytes)});
    if (error && error != http::error::body_limit) return Answer({400, "That is not HTTP.\n"});
    const http::verb method = parser_.get().method();
    if (method != http::verb::get && method != http::verb::head) {
      response_.set(http::field::allow, "GET, HEAD");
      return Answer({405, "This server is read-only. Use GET.\n"});
    }
    if (error || !parser_.is_done()) return Answer({413, "A request may have no body.\n"});
    HttpAnswer answer = asked_(RequestFor(std::string(parser_.get().target())));
    if (answer.delay == 0) return Answer(answer.make());
    stage_ = Stage::kDelayed;
    timer_.expires_after(std::chrono::nanoseconds(answer.delay));
    timer_.async_wait([self = shared_from_this(), make = std::move(answer.make)](error_code) {
      if (self->stage_ == Stage::kDelayed) self->Answer(make());
    });
    socket_.async_wait(Tcp::socket::wait_read, [self = shared_from_this()](error_code) {
      if (self->stage_ == Stage::kDelayed) self->Close();  // The client has left.
    });
  }

  void CloseAfter(std::chrono::seconds time) {
    timer_.expires_after(time);
    timer_.async_wait([self = shared_from_this(), stage = stage_](error_code error) {
      if (!error && self->stage_ == stage) self->Close();
    });
  }

  Tcp::socket socket_;
  asio::steady_timer timer_;
  HttpServer::Handler asked_;
  Stage stage_ = Stage::kAsking;
  boost::beast::flat_buffer buffer_{2 * kMostHeaderBytes};
  http::request_parser<http::empty_body> parser_;
  http::response<http::string_body> response_;
};

class BeastServer final : public HttpServer {
 public:
  ~BeastServer() override {
    context_.stop();
    if (thread_.joinable()) thread_.join();
  }

  error_code Bind(const ListenAddress& address) {
    error_code error;
    endpoint_ = {asio::ip::make_address(address.host, error), address.port};
    if (!error) acceptor_.open(endpoint_.protocol(), error);
    if (!error) acceptor_.set_option(Tcp::acceptor::reuse_address(true), error);
    if (!error) acceptor_.bind(endpoint_, error);
    if (!error) acceptor_.listen(Tcp::acceptor::max_listen_connections, error);
    if (!error) endpoint_ = acceptor_.local_endpoint(error);
    return error;
  }

  std::string url() const override {
    const std::string host = endpoint_.address().to_string();
    return fmt::format("http://{}:{}", endpoint_.address().is_v6() ? "[" + host + "]" : host,
                       endpoint_.port());
  }

  bool is_on_loopback() const override { return endpoint_.address().is_loopback(); }

  void Start(Handler handler) override {
    handler_ = std::move(handler);
    Accept();
    thread_ = std::thread([this] { context_.run(); });
  }

 private:
  void Accept() {
    acceptor_.async_accept([this](error_code error, Tcp::socket socket) {
      if (!error) Admit(std::move(socket));
      // With no descriptor left, trying again at once would spin.
      pause_.expires_after(std::chrono::milliseconds(error ? 100 : 0));
      pause_.async_wait([this](error_code) { Accept(); });
    });
  }

  void Admit(Tcp::socket socket) {
    exchanges_.remove_if([](const auto& old) { return old->stage() == Exchange::Stage::kClosed; });
    if (exchanges_.size() == kMostConnections) {
      // Clients that say nothing must not keep Prometheus out.
      const auto silent = std::ranges::find(exchanges_, Exchange::Stage::kAsking, &Exchange::stage);
      if (silent == exchanges_.end()) return;
      (*silent)->Close();
      exchanges_.erase(silent);
    }
    const auto asked = [this](const HttpRequest& request) { return AnswerTo(request); };
    exchanges_.emplace_back(std::make_shared<Exchange>(std::move(socket), asked))->Read();
  }

  HttpAnswer AnswerTo(const HttpRequest& request) {
    HttpAnswer answer = handler_(request);
    const auto delayed =
        std::ranges::count(exchanges_, Exchange::Stage::kDelayed, &Exchange::stage);
    if (answer.delay == 0 || static_cast<size_t>(delayed) < kMostDelayedAnswers) return answer;
    return {[] {
      return HttpResponse{429, fmt::format("{} profiles are being taken already. Try later.\n",
                                           kMostDelayedAnswers)};
    }};
  }

  asio::io_context context_{1};
  Tcp::acceptor acceptor_{context_};
  Tcp::endpoint endpoint_;
  asio::steady_timer pause_{context_};
  Handler handler_;
  std::list<std::shared_ptr<Exchange>> exchanges_;  // Oldest first.
  std::thread thread_;
};

}  // namespace

absl::StatusOr<ListenAddress> ParseListenAddress(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = colon == std::string_view::npos ? "" : text.substr(0, colon);
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  if (is_bracketed) host = host.substr(1, host.size() - 2);
  ListenAddress address;
  if (!host.empty() && host != "localhost") address.host = host;
  error_code error;
  const bool is_version_6 = asio::ip::make_address(address.host, error).is_v6();
  uint32_t port = 0;
  if (error || is_version_6 != is_bracketed ||
      !absl::SimpleAtoi(std::string(text.substr(colon + 1)), &port) || port > UINT16_MAX) {
    return Problem(absl::StatusCode::kInvalidArgument,
                   fmt::format("'{}' is not a numeric address and a port", text),
                   "Give one such as 127.0.0.1:9753 or [::1]:9753, or 0.0.0.0:9753 for every "
                   "network.");
  }
  address.port = static_cast<uint16_t>(port);
  return address;
}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Listen(const ListenAddress& address) {
  auto server = std::make_unique<BeastServer>();
  if (const error_code error = server->Bind(address)) {
    return SystemError(error.value(),
                       fmt::format("cannot listen on port {} of {}", address.port, address.host),
                       "Use --listen to name a free port, on an address of this machine.");
  }
  return server;
}

}  // namespace torchtrace
