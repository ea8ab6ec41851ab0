# Writes each frame's microseconds to the file WORKLOAD_TIMES when the game ends.
extends Node

var starts = []

func _process(_delta):
	starts.append(OS.get_ticks_usec())

func _exit_tree():
	var file = File.new()
	file.open(OS.get_environment("WORKLOAD_TIMES"), File.WRITE)
	for i in range(1, starts.size()):
		file.store_line(str(starts[i] - starts[i - 1]))
	file.close()
