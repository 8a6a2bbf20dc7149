// Makes the launches that host.py has recorded. Each tensor gets an allocation of exactly its size, so that
// AddressSanitizer sees any access beyond it.

#include <iostream>
#include <string>
#include <vector>

int main() {
  std::ios::sync_with_stdio(false);
  std::string name, kinds;
  long blocks, threads, shared_bytes;
  while (std::cin >> name >> blocks >> threads >> shared_bytes >> kinds) {
    std::vector<long> words(kinds.size());  // a pointer's word is the size of its tensor, or -1
    std::vector<std::vector<char>> tensors;
    for (long& word : words) std::cin >> word;
    std::cin.get();
    for (size_t place = 0; place < words.size(); ++place) {
      if (kinds[place] != 'p') continue;
      std::vector<char>& tensor = tensors.emplace_back(words[place] < 0 ? 0 : words[place]);
      std::cin.read(tensor.data(), tensor.size());
      words[place] = reinterpret_cast<long>(tensor.data());
    }
    if (const char* fault = launch(name.c_str(), blocks, threads, shared_bytes, kinds.c_str(), words.data())) {
      std::cerr << name << ": " << fault << "\n";
      return 1;
    }
  }
}
