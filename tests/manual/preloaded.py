"""A ``monai-ext`` program that starts seconds sooner, as a fork of a server that has imported torch and MONAI.

The server imports nothing of ours, so each command still does that itself, in a process of its own.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys


@contextlib.contextmanager
def program_in(folder):
    """While this lasts, the folder has that program."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address := f"\0monai-ext-tests-{os.getpid()}")
        listener.listen()
        program = folder / "monai-ext"
        program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{__file__}" ask {address[1:]} "$@"\n')
        program.chmod(0o755)
        command = [sys.executable, __file__, "serve", str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                yield
            finally:
                server.kill()


def ask(name, *arguments):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(f"\0{name}")
        socket.send_fds(connection, [json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode()], [0, 1, 2])
        sys.exit(int(connection.recv(16)))


def serve(descriptor):
    __import__("monai")
    listener = socket.socket(fileno=int(descriptor))
    while True:
        connection, _ = listener.accept()
        request, streams, *_ = socket.recv_fds(connection, 2**17, 3)
        if not (child := os.fork()):
            break
        for stream in streams:
            os.close(stream)
        with connection:
            connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    arguments, folder, environment = json.loads(request)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    sys.stdout, sys.stderr = (open(number, "w", buffering=1, closefd=False) for number in (1, 2))  # noqa: SIM115
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:1] = environment["PYTHONPATH"].split(os.pathsep)
    __import__("monai_ext.cli").cli.main(arguments)


if __name__ == "__main__":
    {"ask": ask, "serve": serve}[sys.argv[1]](*sys.argv[2:])
