"""What both Slicer modules share. It needs the running application.

module        the base classes of a Logic and a panel; start there
jobs          long work as a generator of steps, run without freezing the application
flags         a Logic's keywords as a command's flags
process       one run of a program in a child process: its progress, its errors, and stopping it
interpreters  those processes, and keeping them warm between runs
launch        the first code that runs in one
packages      the private folder of the worker's packages
widgets       the progress row, and small helpers for controls and errors
labels        room for text that wraps
layouts       showing a module's layouts, and giving the user's back
entrances     dropped files and the Data module's context menu
inspection    finding clipped and overlapping controls, and clicking, for the self-tests
table_view    a Table in a panel
"""
