torchtrace_add_layer(capture
  SOURCES definitions.cc interner.cc limits.cc reader.cc record_codec.cc segment.cc stream_state.cc
          writer.cc
  PUBLIC torchtrace_base absl::node_hash_map
  PRIVATE PkgConfig::zlib PkgConfig::zstd protozero)
