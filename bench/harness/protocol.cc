#include "bench/harness/protocol.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <vector>

#include "lib/core/text.h"

namespace recperf::lockstep {
namespace {

constexpr size_t kLongestLine = 1 << 20;

void AppendEscaped(std::string_view text, std::string* line) {
  for (const char c : text) {
    if (c == '\\' || c == '\t' || c == '\n') *line += '\\';
    *line += c == '\t' ? 't' : c == '\n' ? 'n' : c;
  }
}

std::vector<std::string> Words(std::string_view line) {
  std::vector<std::string> words(1);
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '\t') {
      words.emplace_back();
    } else if (line[i] == '\\' && i + 1 < line.size()) {
      const char c = line[++i];
      words.back() += c == 't' ? '\t' : c == 'n' ? '\n' : c;
    } else {
      words.back() += line[i];
    }
  }
  return words;
}

}  // namespace

Message& Message::Set(std::string_view key, double number) {
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  fields[std::string(key)].assign(digits.data(), end);
  return *this;
}

std::string Message::Text(std::string_view key) const {
  const auto found = fields.find(key);
  return found == fields.end() ? "" : found->second;
}

double Message::Number(std::string_view key) const {
  return ParseNumber<double>(Text(key)).value_or(NAN);
}

int64_t Message::Count(std::string_view key) const {
  const double number = Number(key);
  return number > 0 && number < 0x1p62 ? static_cast<int64_t>(number) : 0;
}

Channel::~Channel() { close(socket_); }

void Channel::Send(const Message& message) const {
  std::string line = message.kind;
  for (const auto& [key, value] : message.fields) {
    line += '\t' + key + '=';
    AppendEscaped(value, &line);
  }
  line += '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL));
    if (sent < 0) return;
    rest.remove_prefix(sent);
  }
}

bool Channel::Fill() {
  std::array<char, 4096> bytes;
  const ssize_t count = TEMP_FAILURE_RETRY(read(socket_, bytes.data(), bytes.size()));
  if (count > 0) received_.append(bytes.data(), count);
  return count > 0 && received_.size() <= kLongestLine;
}

std::optional<Message> Channel::Take() {
  const size_t end = received_.find('\n');
  if (end == std::string::npos) return std::nullopt;
  const std::vector<std::string> words = Words(std::string_view(received_).substr(0, end));
  received_.erase(0, end + 1);
  Message message{words[0]};
  for (size_t i = 1; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    if (equals == std::string::npos) continue;
    message.fields[words[i].substr(0, equals)] = words[i].substr(equals + 1);
  }
  return message;
}

}  // namespace recperf::lockstep
