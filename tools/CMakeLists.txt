add_subdirectory(benchmark)
add_subdirectory(cli)
add_subdirectory(opt)
add_subdirectory(random_graphs)
