// comgr-kernels IMAGE: prints how many kernels ROCm's own library finds in a code object, as HIP's runtime asks it to.
#include <amd_comgr/amd_comgr.h>
#include <stdio.h>

int main(int count, char **words) {
  static char image[1 << 22];
  FILE *file = count > 1 ? fopen(words[1], "rb") : NULL;
  size_t size = file ? fread(image, 1, sizeof image, file) : 0;
  amd_comgr_data_t data;
  amd_comgr_metadata_node_t root, kernels;
  if (amd_comgr_create_data(AMD_COMGR_DATA_KIND_EXECUTABLE, &data) || amd_comgr_set_data(data, size, image) ||
      amd_comgr_get_data_metadata(data, &root) || amd_comgr_metadata_lookup(root, "amdhsa.kernels", &kernels) ||
      amd_comgr_get_metadata_list_size(kernels, &size))
    return 1;
  printf("%zu\n", size);
}
