"""A home folder with launchers and a container like Steam's; see programs/steam."""
import shutil

from harness import PROGRAMS, build, run


def build_32_bit(folder):
    return build("steam/launcher32.c", folder, "-m32", "-nostdlib", "-fPIE", "-pie", "-Wl,-z,now",
                 "-fno-stack-protector", libraries=())


class Steam:
    def __init__(self, home, runtime="/"):
        self.home = home
        root = home / ".local/share/Steam"
        container = root / "steamapps/common/SteamLinuxRuntime_sniper"
        self.games = root / "steamapps/common/A Game"
        self.local = container / "local"
        for folder in root / "ubuntu12_32", container / "pressure-vessel", self.games, self.local:
            folder.mkdir(parents=True)
        self.program_32 = build_32_bit(self.games)
        wrapper, reaper, _ = (shutil.copy(self.program_32, path) for path in (
            root / "ubuntu12_32/steam-launch-wrapper", root / "ubuntu12_32/reaper",
            container / "pressure-vessel/i386-linux-gnu-inspect-library"))
        entry = shutil.copy(PROGRAMS / "steam/entry-point", container / "_v2-entry-point")
        self.launchers = [wrapper, "--", reaper, "SteamLaunch", "AppId=480", "--"]
        self.container = [entry, "--verb=waitforexitandrun", "--"]
        self.env = {"HOME": home, "XDG_CACHE_HOME": "", "RUNTIME": runtime,
                    "RUNTIME_LOCAL": self.local}

    def play(self, option, *game, env=None, **options):
        """Runs a game whose launch option is `OPTION %command%`."""
        return run(*option, *self.launchers, *self.container, *game, cwd=self.games,
                   env={**self.env, **(env or {})}, **options)

    def log(self):
        return (self.home / "panoheap/record.log").read_text()
