#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/decoding.h"
#include "lib/support/flags.h"
#include "lib/support/units.h"

namespace recperf {
namespace {

using std::string_literals::operator""s;

TEST(Units, KeepThreeDigitsAcrossEachBoundary) {
  EXPECT_EQ(FormatNanoseconds(9.994), "9.99 ns");
  EXPECT_EQ(FormatNanoseconds(9.996), "10.0 ns");
  EXPECT_EQ(FormatNanoseconds(999.4), "999 ns");
  EXPECT_EQ(FormatNanoseconds(999.6), "1.00 us");
  EXPECT_EQ(FormatNanoseconds(999.6, 4), "999.6 ns");
  EXPECT_EQ(FormatSeconds(4321), "4321 s");
  EXPECT_EQ(FormatRate(4.56e9, "B"), "4.56 GB/s");
}

class FlagsTest : public testing::Test {
 protected:
  std::optional<int> Parse(const std::string& argument) {
    Flags flags("program", "");
    flags.Add("--count", &count_, "").InRange(-5, 1e12);
    flags.Add("--share", &share_, "").Share();
    flags.Add("--shares", &shares_, "").CommaSeparated().Share();
    const char* argv[] = {"program", argument.c_str()};
    return flags.Parse(2, argv);
  }

  int64_t count_ = 0;
  double share_ = 0;
  std::vector<std::string> shares_;
};

TEST_F(FlagsTest, TakeWholeNumbersAsPeopleWriteThem) {
  for (const auto& [text, value] :
       std::vector<std::pair<std::string, int64_t>>{{"010", 10},
                                                    {"-5", -5},
                                                    {"1e6", 1'000'000},
                                                    {"1M", 1'000'000},
                                                    {"1.1k", 1100},
                                                    {"2.00 M", 2'000'000},
                                                    {"1,000,000", 1'000'000},
                                                    {"1_000", 1000},
                                                    {"1.000", 1}}) {
    EXPECT_EQ(Parse("--count=" + text), std::nullopt) << text;
    EXPECT_EQ(count_, value) << text;
  }
  for (const char* text : {"M", "1.5", "1.0001k", "1,250k", "nan", "0x10", "2000G", "5%"}) {
    EXPECT_EQ(Parse("--count="s + text), 2) << text;
  }
}

TEST_F(FlagsTest, TakeSharesInPercent) {
  EXPECT_EQ(Parse("--share=5%"), std::nullopt);
  EXPECT_EQ(share_, 0.05);
  EXPECT_EQ(Parse("--shares=1%,0.2"), std::nullopt);
  EXPECT_THAT(shares_, testing::ElementsAre("0.01", "0.2"));
  for (const char* text : {"5", "101%", "%"}) EXPECT_EQ(Parse("--share="s + text), 2) << text;
}

TEST(Flags, LeaveAProgramItsOwnVersionFlag) {
  int64_t version = 0;
  Flags flags("program", "");
  flags.Add("--version", &version, "");
  const char* argv[] = {"program", "--version=3"};
  EXPECT_EQ(flags.Parse(2, argv), std::nullopt);
  EXPECT_EQ(version, 3);
}

TEST(Decode, GivesTheSameTextHoweverUtf16IsCut) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  const std::pair<std::string, std::string> characters[] = {
      {"a", "a\0"s}, {"é", "\xe9\0"s}, {"€", "\xac\x20"}, {"😀", "\x3d\xd8\x00\xde"s}};
  for (const Encoding encoding : {Encoding::kUtf16Little, Encoding::kUtf16Big}) {
    std::string expected;
    std::string bytes;
    for (int i = 0; i < 500; ++i) {
      const auto& [utf8, utf16] = characters[random() % 4];
      expected += utf8;
      bytes += utf16;
    }
    for (size_t i = 0; encoding == Encoding::kUtf16Big && i < bytes.size(); i += 2) {
      std::swap(bytes[i], bytes[i + 1]);
    }
    std::string text;
    for (size_t begin = 0, end = 0; end < bytes.size();) {
      end = std::min(end + random() % 6, bytes.size());
      std::string_view piece = std::string_view(bytes).substr(begin, end - begin);
      text += Decode(piece, encoding);
      begin = end - piece.size();
    }
    EXPECT_EQ(text, expected);
  }
}

TEST(Decode, ReadsBadUtf8AsAskedAndRefusesBadUtf16) {
  const auto decoded = [](std::string_view bytes, Encoding encoding) {
    return Decode(bytes, encoding);
  };
  EXPECT_EQ(decoded("caf\xe9", Encoding::kUtf8), "caf\ufffd");
  EXPECT_EQ(decoded("caf\xe9", Encoding::kUtf8OrLatin1), "café");
  EXPECT_EQ(decoded("café\ufffd", Encoding::kUtf8OrLatin1), "café\ufffd");
  EXPECT_THROW(decoded("\x01\xdc\x41\x41", Encoding::kUtf16Little), InputError);
}

TEST(ParseNumber, TakesAllOfTheTextOrNothing) {
  EXPECT_EQ(ParseNumber<int>("-12"), -12);
  EXPECT_EQ(ParseNumber<int>("ff", 16), 255);
  for (const char* text : {"", "1 ", "1x", "+1", "256"}) {
    EXPECT_EQ(ParseNumber<uint8_t>(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace recperf
