cmake_minimum_required(VERSION 3.13)
project(game CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(panoheap 0.1 REQUIRED)
find_package(panoheap REQUIRED) # as a part of a larger project would

add_executable(game game.cpp)
target_link_libraries(game PRIVATE panoheap::engine)

add_executable(game_static game.cpp)
target_link_libraries(game_static PRIVATE panoheap::engine_static)

add_executable(marked marked.cpp)
target_link_libraries(marked PRIVATE panoheap::marks)

add_executable(marked_on_malloc marked.cpp)
target_link_libraries(marked_on_malloc PRIVATE panoheap::malloc)
