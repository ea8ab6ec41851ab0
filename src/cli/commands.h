/* The commands. Each gets its own name as argv[0], answers --help, and returns the exit status.
 * main checks that standard output was written. */
#ifndef PHI_CLI_COMMANDS_H
#define PHI_CLI_COMMANDS_H

enum { PHI_EXIT_USAGE = 2 };

int phi_command_record(int argc, char **argv);
int phi_command_collect(int argc, char **argv);
int phi_command_pause(int argc, char **argv);
int phi_command_resume(int argc, char **argv);
int phi_command_mark(int argc, char **argv);
int phi_command_phases(int argc, char **argv);
int phi_command_summary(int argc, char **argv);
int phi_command_frames(int argc, char **argv);
int phi_command_peak(int argc, char **argv);
int phi_command_account(int argc, char **argv);
int phi_command_leaks(int argc, char **argv);
int phi_command_spikes(int argc, char **argv);
int phi_command_sites(int argc, char **argv);
int phi_command_select(int argc, char **argv);
int phi_command_faults(int argc, char **argv);
int phi_command_advise(int argc, char **argv);
int phi_command_scan(int argc, char **argv);
int phi_command_systems(int argc, char **argv);
int phi_command_init(int argc, char **argv);
int phi_command_check(int argc, char **argv);
int phi_command_diff(int argc, char **argv);
int phi_command_trend(int argc, char **argv);
int phi_command_report(int argc, char **argv);
int phi_command_view(int argc, char **argv);
int phi_command_view_question(int argc, char **argv);
int phi_command_export(int argc, char **argv);
int phi_command_replay(int argc, char **argv);
int phi_command_replay_player(int argc, char **argv);

#endif
