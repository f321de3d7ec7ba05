#pragma once

#include <memory>
#include <string_view>

#include "base/http/message.hpp"
#include "base/refusal.hpp"
#include "proxy/io/channel.hpp"

// One request and its response on one connection, the same for HTTP/1.1 and HTTP/2, toward a box or an
// origin. No call on a stream calls its observer back: that happens only from the loop.
namespace keyweir {

class StreamObserver {
 public:
  virtual ~StreamObserver() = default;

  virtual void on_data(std::string_view bytes) = 0;
  virtual void on_end(Fields& trailers) = 0;
  virtual void on_drained() = 0;
};

// A box's request, after its head.
class RequestObserver : public StreamObserver {
 public:
  // The body is malformed. The stream can still carry a response.
  virtual void on_bad_body(const Refusal& refusal) = 0;
  // Release the stream before returning.
  virtual void on_client_gone() = 0;
};

class ResponseObserver : public StreamObserver {
 public:
  enum class Retry : std::uint8_t {
    never,
    if_idempotent,  // a kept-alive connection closed with no byte of an answer
    always,         // the origin says that it did not act on the request
  };

  virtual void on_head(ResponseHead& head) = 0;  // interim ones too
  // Release the stream before returning. It may follow `on_end`, if the request was still being sent.
  virtual void on_failure(const Refusal& refusal, Retry retry) = 0;
};

class Stream {
 public:
  struct Release {
    void operator()(Stream* stream) const { stream->release(); }
  };

  virtual ~Stream() = default;

  virtual void send_data(std::string_view bytes) = 0;
  virtual void send_end(const Fields& trailers) = 0;
  // The peer is not keeping up: stop the source until `on_drained`.
  virtual bool congested() const = 0;
  // While paused, no data is delivered, and the peer is given no more room.
  virtual void pause(bool paused) = 0;
  // For an origin's stream: more of it may be waiting for us, to read it or to give it room.
  virtual bool is_held_up() const { return false; }
  // For an origin's stream: the whole request is on its connection. If it is not when `send_end` returns, and
  // the response is whole, then `on_failure` follows once it is, or never can be.
  virtual bool has_sent_all() const { return false; }

 protected:
  // The observer hears no more. If what was being sent is unfinished, the peer sees an abort.
  virtual void release() = 0;
};

template <class T>
using StreamHandle = std::unique_ptr<T, Stream::Release>;

// The box's side. It starts paused.
class ServerStream : public virtual Stream {
 public:
  virtual void observe(RequestObserver& observer) = 0;
  virtual bool is_http2() const { return false; }
  // By its framing the response is whole, so `send_end` would tell the box nothing.
  virtual bool lacks_only_end() const = 0;
  // After a 101, both directions carry the new protocol's bytes as data, until the connection ends.
  virtual void send_head(const ResponseHead& head) = 0;
};

// Takes the requests of one connection.
class RequestHandler {
 public:
  virtual ~RequestHandler() = default;

  virtual void on_request(RequestHead head, StreamHandle<ServerStream> stream) = 0;
  // `head` holds what could be read. The stream is null if no answer can be sent.
  virtual void on_bad_request(const Refusal& refusal, const RequestHead& head,
                              StreamHandle<ServerStream> stream) = 0;

  // If so, an HTTP/1 CONNECT goes to `on_connect` with its connection, and not to `on_request`.
  virtual bool takes_connect() const { return false; }
  virtual void on_connect(const RequestHead& /*head*/, std::unique_ptr<Channel> /*channel*/) {}
};

// A connection to an origin.
class ClientConnection {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void on_available() = 0;  // the connection has room for a request again
    virtual void on_retired() = 0;    // it never will, and may be destroyed
  };

  virtual ~ClientConnection() = default;

  // With `careful`, it spends a system call to see that the origin has not just closed the connection.
  virtual bool has_room(bool careful) const = 0;
  // Whether its origin can say that it did not act on a request, which may then be sent again.
  virtual bool may_decline() const { return false; }
  // Whether so large a body would spend its time waiting for the origin's flow control.
  virtual bool would_throttle(std::uint64_t /*bytes*/) const { return false; }
  virtual StreamHandle<Stream> open(const RequestHead& head, ResponseObserver& observer) = 0;
  // It closes when its requests are done, and its owner hears no more.
  virtual void disown() = 0;
};

}  // namespace keyweir
