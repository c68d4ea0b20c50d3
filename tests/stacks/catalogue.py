from tests.stacks import on_compilers, on_javascript, on_python, on_ruby_and_php, on_unknown_runners

STACKS = [
    stack
    for module in (on_python, on_javascript, on_ruby_and_php, on_compilers, on_unknown_runners)
    for stack in module.STACKS
]
