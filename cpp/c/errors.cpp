#include "c/errors.hpp"

#include <cstdio>

#include "base/mapped_file.hpp"
#include "c/options.hpp"

namespace piecemill {
namespace {

// The buffer has a fixed size, because the error to report may be that memory has run out.
thread_local char last_error[PIECEMILL_ERROR_SIZE] = "";

// At most `size` bytes of the text, without cutting a character in two.
std::string_view cut(std::string_view text, size_t size) {
  if (text.size() <= size) return text;
  text.remove_suffix(text.size() - size);
  text.remove_suffix(unfinished(text));
  return text;
}

void write(std::span<char> buffer, std::initializer_list<std::string_view> parts) {
  for (const std::string_view whole : parts) {
    const std::string_view part = cut(whole, buffer.size() - 1);
    std::ranges::copy(part, buffer.begin());
    buffer = buffer.subspan(part.size());
  }
  buffer[0] = 0;
}

}  // namespace

int report_exception(const piecemill_options* options, const char* path) noexcept {
  const auto fail = [&](int code, const char* cause) {
    // A long path must leave room for the cause.
    constexpr size_t kLongestPath = 700;
    const std::string_view subject = cut(path != nullptr ? path : "", kLongestPath);
    write(last_error, {subject, subject.empty() ? "" : ": ", cause});
    if (const std::span<char> own = error_buffer(options); !own.empty()) write(own, {last_error});
    return code;
  };
  const int code = path != nullptr ? PIECEMILL_BAD_FILE : PIECEMILL_BAD_INPUT;
  char cause[128];
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return fail(PIECEMILL_NO_MEMORY, "out of memory");
  } catch (const TablesOfAnotherRelease& error) {
    return fail(PIECEMILL_COMPILE_AGAIN, error.what());
  } catch (const FileChanged& error) {
    return fail(PIECEMILL_BAD_FILE, error.what());
  } catch (const MalformedText&) {
    return fail(code, "the text is not UTF-8");
  } catch (const MalformedRow& fault) {
    std::snprintf(cause, sizeof cause, "the %s in row %zu is not UTF-8",
                  fault.second ? "pair" : "text", fault.row);
  } catch (const Decoder::Unknown& unknown) {
    std::snprintf(cause, sizeof cause,
                  "the id %lld is not in the vocabulary; skip_unknown_ids leaves such ids out",
                  static_cast<long long>(unknown.id));
  } catch (const std::exception& error) {
    return fail(code, error.what());
  }
  return fail(code, cause);
}

const char* threads_last_error() noexcept { return last_error; }

}  // namespace piecemill
