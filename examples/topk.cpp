// Finds the ten best of a million players, round after round.
//
//   topk         sorts everyone and then takes the first ten
//   topk --fix   selects the ten without sorting the rest

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <string_view>
#include <vector>

struct Player {
    std::uint32_t id;
    std::uint32_t score;
};

constexpr int rounds = 24;
constexpr std::size_t players = 1'000'000;
constexpr std::size_t winners = 10;

struct Better {
    bool operator()(const Player& a, const Player& b) const {
        return a.score != b.score ? a.score > b.score : a.id < b.id;
    }
};

std::uint64_t roll(std::uint64_t& state) {
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state;
}

[[gnu::noinline]] void play_round(std::vector<Player>& table, std::uint64_t& state) {
    for (std::size_t id = 0; id < table.size(); ++id) {
        std::uint32_t score = 0;
        for (int turn = 0; turn < 12; ++turn) score += roll(state) % 100'000;
        table[id] = {static_cast<std::uint32_t>(id), score};
    }
}

[[gnu::noinline]] std::vector<Player> best_players(std::vector<Player>& table, bool fixed) {
    if (fixed) {
        std::partial_sort(table.begin(), table.begin() + winners, table.end(), Better{});
    } else {
        std::sort(table.begin(), table.end(), Better{});
    }
    return {table.begin(), table.begin() + winners};
}

int main(int argc, char** argv) {
    const bool fixed = argc > 1 && std::string_view(argv[1]) == "--fix";
    std::vector<Player> table(players);
    std::uint64_t state = 2026, prizes = 0;
    for (int round = 0; round < rounds; ++round) {
        play_round(table, state);
        for (const Player& winner : best_players(table, fixed)) prizes += winner.score;
    }
    std::printf("%llu points won in %d rounds\n", static_cast<unsigned long long>(prizes), rounds);
}
