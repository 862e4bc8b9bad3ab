// A libtorch program with no Python. For each line on standard input it multiplies three times.
#include <ATen/ops/mm.h>
#include <ATen/ops/ones.h>

#include <iostream>
#include <string>

int main() {
  const at::Tensor left = at::ones({4, 8});
  const at::Tensor right = at::ones({8, 2});
  std::cout << "ready" << std::endl;
  for (std::string line; std::getline(std::cin, line); std::cout << "null" << std::endl) {
    for (int i = 0; i < 3; ++i) at::mm(left, right);
  }
}
