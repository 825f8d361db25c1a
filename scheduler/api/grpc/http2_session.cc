#include "scheduler/api/grpc/http2_session.h"

#include <malloc.h>
#include <nghttp2/nghttp2.h>

#include <array>
#include <cstdlib>

#include "absl/container/inlined_vector.h"
#include "common/status.h"

namespace quire::scheduler {
namespace {

// Data is taken or dropped as it comes, so a large window costs no memory, and
// lets the largest message through without a round trip.
constexpr int32_t kStreamWindowBytes = 32 << 20;
constexpr int32_t kConnectionWindowBytes = 64 << 20;
// A gateway may cancel all of its calls at once. nghttp2's default of 1,000
// guards servers that go on working for a stream after its reset.
constexpr uint64_t kMaxResetsAtOnce = 1'000'000;
constexpr uint64_t kMaxResetsPerSecond = 100'000;

Http2Session::Listener& ListenerOf(void* user_data) {
  return *static_cast<Http2Session::Listener*>(user_data);
}

std::string_view View(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

bool IsRequestHeaders(const nghttp2_frame& frame) {
  return frame.hd.type == NGHTTP2_HEADERS &&
         frame.headers.cat == NGHTTP2_HCAT_REQUEST;
}

bool EndsStream(const nghttp2_frame& frame) {
  return (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) &&
         (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

int OnBeginHeaders(nghttp2_session* /*session*/, const nghttp2_frame* frame,
                   void* user_data) {
  if (IsRequestHeaders(*frame)) ListenerOf(user_data).OnHeadersStart();
  return 0;
}

int OnHeader(nghttp2_session* /*session*/, const nghttp2_frame* frame,
             const uint8_t* name, size_t name_size, const uint8_t* value,
             size_t value_size, uint8_t /*flags*/, void* user_data) {
  // A gRPC request has no trailers.
  const bool goes_on = IsRequestHeaders(*frame) &&
                       ListenerOf(user_data).OnHeader(View(name, name_size),
                                                      View(value, value_size));
  return goes_on ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

int OnFrameReceived(nghttp2_session* /*session*/, const nghttp2_frame* frame,
                    void* user_data) {
  const StreamId id = frame->hd.stream_id;
  if (IsRequestHeaders(*frame)) ListenerOf(user_data).OnHeadersEnd(id);
  if (EndsStream(*frame)) ListenerOf(user_data).OnRequestEnd(id);
  return 0;
}

int OnData(nghttp2_session* /*session*/, uint8_t /*flags*/, StreamId id,
           const uint8_t* bytes, size_t size, void* user_data) {
  ListenerOf(user_data).OnData(id, View(bytes, size));
  return 0;
}

int OnFrameSent(nghttp2_session* session, const nghttp2_frame* frame,
                void* /*user_data*/) {
  const StreamId id = frame->hd.stream_id;
  if (EndsStream(*frame) &&
      nghttp2_session_get_stream_remote_close(session, id) == 0) {
    nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
  }
  return 0;
}

int OnStreamClosed(nghttp2_session* /*session*/, StreamId id,
                   uint32_t /*error*/, void* user_data) {
  ListenerOf(user_data).OnStreamClosed(id);
  return 0;
}

// It never reports the body's end, because the trailers end the stream.
ssize_t ReadBody(nghttp2_session* /*session*/, StreamId id, uint8_t* buffer,
                 size_t size, uint32_t* /*flags*/,
                 nghttp2_data_source* /*source*/, void* user_data) {
  const size_t bytes = ListenerOf(user_data).ReadBody(
      id, {reinterpret_cast<char*>(buffer), size});
  if (bytes == 0) return NGHTTP2_ERR_DEFERRED;
  return static_cast<ssize_t>(bytes);
}

// nghttp2 makes room for a header as soon as its length is announced, and no
// callback tells of that. These keep the sum of its blocks in `*total`.
void* Counted(void* block, void* total) {
  *static_cast<size_t*>(total) += malloc_usable_size(block);
  return block;
}

void* Allocate(size_t size, void* total) {
  return Counted(std::malloc(size), total);
}

void* AllocateZeros(size_t count, size_t size, void* total) {
  return Counted(std::calloc(count, size), total);
}

void Free(void* block, void* total) {
  *static_cast<size_t*>(total) -= malloc_usable_size(block);
  std::free(block);
}

void* Reallocate(void* block, size_t size, void* total) {
  const size_t before = malloc_usable_size(block);
  void* const moved = std::realloc(block, size);
  if (moved != nullptr || size == 0) *static_cast<size_t*>(total) -= before;
  return Counted(moved, total);
}

nghttp2_session* NewSession(Http2Session::Listener& listener, size_t& bytes) {
  nghttp2_session_callbacks* callbacks = nullptr;
  QUIRE_CHECK(nghttp2_session_callbacks_new(&callbacks) == 0);
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks,
                                                          OnBeginHeaders);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, OnHeader);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks,
                                                       OnFrameReceived);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, OnData);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, OnFrameSent);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks,
                                                         OnStreamClosed);
  nghttp2_option* options = nullptr;
  QUIRE_CHECK(nghttp2_option_new(&options) == 0);
  nghttp2_option_set_stream_reset_rate_limit(options, kMaxResetsAtOnce,
                                             kMaxResetsPerSecond);
  // gRPC's clients send a value with spaces around it as it was given.
  nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
  nghttp2_session* session = nullptr;
  nghttp2_mem memory = {&bytes, Allocate, Free, AllocateZeros, Reallocate};
  QUIRE_CHECK(nghttp2_session_server_new3(&session, callbacks, &listener,
                                          options, &memory) == 0);
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(callbacks);
  return session;
}

// The result points into `headers`.
absl::InlinedVector<nghttp2_nv, 8> ToFields(const Headers& headers) {
  const auto bytes_of = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  absl::InlinedVector<nghttp2_nv, 8> fields;
  for (const auto& [name, value] : headers) {
    fields.push_back({bytes_of(name), bytes_of(value), name.size(),
                      value.size(), NGHTTP2_NV_FLAG_NO_COPY_NAME});
  }
  return fields;
}

}  // namespace

Http2Session::Http2Session(Listener& listener, size_t max_header_bytes)
    : session_(NewSession(listener, bytes_), nghttp2_session_del) {
  // No limit on streams is announced. A client would queue its calls beyond it
  // in silence, whereas a refusal says why.
  const std::array<nghttp2_settings_entry, 3> settings = {{
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kStreamWindowBytes},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE,
       static_cast<uint32_t>(max_header_bytes)},
      // A client could make a tree of priorities costly to keep.
      {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
  }};
  nghttp2_submit_settings(session_.get(), NGHTTP2_FLAG_NONE, settings.data(),
                          settings.size());
  nghttp2_session_set_local_window_size(session_.get(), NGHTTP2_FLAG_NONE, 0,
                                        kConnectionWindowBytes);
}

bool Http2Session::Receive(std::string_view bytes) {
  return nghttp2_session_mem_recv(
             session_.get(), reinterpret_cast<const uint8_t*>(bytes.data()),
             bytes.size()) >= 0;
}

bool Http2Session::Send(std::string& output, size_t enough) {
  while (output.size() < enough) {
    const uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_.get(), &bytes);
    if (size <= 0) return size == 0;
    output += View(bytes, size);
  }
  return true;
}

bool Http2Session::finished() const {
  return nghttp2_session_want_read(session_.get()) == 0 &&
         nghttp2_session_want_write(session_.get()) == 0;
}

size_t Http2Session::queued_frames() const {
  return nghttp2_session_get_outbound_queue_size(session_.get());
}

void Http2Session::StartResponse(StreamId id, const Headers& headers) {
  // Incremental streams take turns, so a long reply delays no short one.
  const nghttp2_extpri in_turn = {NGHTTP2_EXTPRI_DEFAULT_URGENCY, /*inc=*/1};
  nghttp2_session_change_extpri_stream_priority(session_.get(), id, &in_turn,
                                                /*ignore_client_signal=*/1);
  const auto fields = ToFields(headers);
  const nghttp2_data_provider body = {.read_callback = ReadBody};
  nghttp2_submit_response(session_.get(), id, fields.data(), fields.size(),
                          &body);
}

void Http2Session::ResumeBody(StreamId id) {
  nghttp2_session_resume_data(session_.get(), id);
}

void Http2Session::SendTrailers(StreamId id, const Headers& trailers) {
  const auto fields = ToFields(trailers);
  nghttp2_submit_trailer(session_.get(), id, fields.data(), fields.size());
}

void Http2Session::RespondWithoutBody(StreamId id, const Headers& headers) {
  const auto fields = ToFields(headers);
  nghttp2_submit_response(session_.get(), id, fields.data(), fields.size(),
                          nullptr);
}

void Http2Session::Cancel(StreamId id) {
  nghttp2_submit_rst_stream(session_.get(), NGHTTP2_FLAG_NONE, id,
                            NGHTTP2_CANCEL);
}

void Http2Session::AnnounceGoAway() {
  nghttp2_submit_shutdown_notice(session_.get());
}

void Http2Session::GoAway() {
  nghttp2_submit_goaway(session_.get(), NGHTTP2_FLAG_NONE,
                        nghttp2_session_get_last_proc_stream_id(session_.get()),
                        NGHTTP2_NO_ERROR, nullptr, 0);
}

}  // namespace quire::scheduler
