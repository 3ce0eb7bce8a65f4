# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_kupgrade_global_optspecs
    string join \n h/help V/version
end

function __fish_kupgrade_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_kupgrade_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_kupgrade_using_subcommand
    set -l cmd (__fish_kupgrade_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c kupgrade -n "__fish_kupgrade_needs_command" -s h -l help -d 'Print help'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -s V -l version -d 'Print version'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "check" -d 'Show what needs attention in a cluster, and what would block its next minor; changes nothing'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "apply" -d 'Check the cluster, show the execution plan, and upgrade; run again, it resumes'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "rehearse" -d 'Try the target on a copy of the cluster\'s own data, and change nothing'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "status" -d 'Show where the run stands, node by node, beside the live versions'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "abort" -d 'End an unfinished run: uncordon the unfinished nodes, and remove kupgrade\'s taints and annotations'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "rollback" -d 'Undo as much of the latest run as can be undone with no write lost'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "restore" -d 'Bring the cluster back to a run\'s snapshot, even with the API down; every later write is lost'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "configure" -d 'Roll out what kubeadm-config, kubelet-config and kube-proxy say, and the nodes do not yet run'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "renew" -d 'Renew the control planes\' certificates and kubeconfigs, even if they have expired and the API is down'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "logs" -d 'Print the last run\'s log: each command with its output, and each write to the API'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "report" -d 'Print what a run did, from its checkpoint; it needs no cluster'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "validate" -d 'Check a plan, and the version jump, with no cluster'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "init" -d 'Print a commented plan for the live cluster'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "demo" -d 'Watch an upgrade of a simulated cluster; it needs nothing, and touches nothing'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "completions" -d 'Print completions for a shell'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "schema" -d 'Print the plan\'s JSON Schema, for an editor to check and complete plans by'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "man" -d 'Write the man pages into a directory'
complete -c kupgrade -n "__fish_kupgrade_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand check" -l kubeconfig -d 'The kubeconfig to use [default: the plan\'s, or as kubectl]' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand check" -l context -d 'Its context [default: the plan\'s, or the current one]' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand check" -l allow -d 'Accept a finding, as a plan\'s `allow` does' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand check" -l mirror -d 'Ask this for the newest patch, in place of dl.k8s.io' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand check" -s o -l output -d 'How to show it' -r -f -a "text\t'A page, or with --all-contexts a table'
json\t'One JSON object a line: one for each cluster, and then the summary'
prometheus\t'Metrics, in Prometheus\' text format'"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand check" -l all-contexts -d 'Check every context of the kubeconfig, all at once'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand check" -s K -l ask-sudo-password -d 'Ask for the nodes\' sudo password; KUPGRADE_SUDO_PASSWORD gives it with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand check" -s v -l verbose -d 'List every finding and every hand edit, for each cluster'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand check" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l dead -d 'These machines are off for good: remove their Nodes and etcd members without logging in' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l allow -d 'Accept a finding, as the plan\'s `allow` does' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l checkpoint -d 'The run\'s journal [default: PLAN.checkpoint]' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l kubeconfig -d 'Overrides the plan\'s `kubeconfig`' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l context -d 'Overrides the plan\'s `context`' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l limit -d 'Only these nodes or pools' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l skip -d 'Leave these nodes or pools for later' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l stop-after -d 'Stop after this many nodes, as a canary; the dry run says what else has changed by then' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l deadline -d 'Start no node that, going by the slowest so far or else a minute, would end later than this: 2h, or 04:00' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -s o -l output -d 'How to show what happens' -r -f -a "text\t'Progress bars on a terminal, and timestamped lines elsewhere'
json\t'One JSON object a line'"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l dry-run -d 'Check and show the execution plan, and change nothing'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -s y -l yes -d 'Do not ask before starting; required with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l take-over -d 'Take the cluster from a run that is alive but stuck; that one stops'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -s K -l ask-sudo-password -d 'Ask for the nodes\' sudo password; KUPGRADE_SUDO_PASSWORD gives it with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l finalize -d 'End the soak that is under way, and go on; after that there is no rollback of a minor'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -l ignore-window -d 'Go on outside the plan\'s `window`'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -s v -l verbose -d 'Show what hooks print, the whole of a long execution plan, how long the checks took, and a dry run\'s commands'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand apply" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rehearse" -l dead -d 'These machines are off for good: remove their Nodes and etcd members without logging in' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rehearse" -l allow -d 'Accept a finding, as the plan\'s `allow` does' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rehearse" -l checkpoint -d 'The run\'s journal [default: PLAN.checkpoint]' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rehearse" -l kubeconfig -d 'Overrides the plan\'s `kubeconfig`' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rehearse" -l context -d 'Overrides the plan\'s `context`' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rehearse" -s o -l output -d 'How to show what happens' -r -f -a "text\t'Progress bars on a terminal, and timestamped lines elsewhere'
json\t'One JSON object a line'"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rehearse" -l dry-run -d 'Check that there is room, and start nothing'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rehearse" -s y -l yes -d 'Do not ask before starting; required with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rehearse" -l take-over -d 'Take the cluster from a run that is alive but stuck; that one stops'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rehearse" -s K -l ask-sudo-password -d 'Ask for the nodes\' sudo password; KUPGRADE_SUDO_PASSWORD gives it with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rehearse" -s v -l verbose -d 'Show what hooks print, the whole of a long execution plan, how long the checks took, and a dry run\'s commands'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rehearse" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand status" -l checkpoint -d 'The run\'s journal [default: PLAN.checkpoint]' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand status" -l kubeconfig -d 'Overrides the plan\'s `kubeconfig`' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand status" -l context -d 'Overrides the plan\'s `context`' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand status" -s o -l output -d 'How to show what happens' -r -f -a "text\t'Progress bars on a terminal, and timestamped lines elsewhere'
json\t'One JSON object a line'"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand status" -s K -l ask-sudo-password -d 'Ask for the nodes\' sudo password; KUPGRADE_SUDO_PASSWORD gives it with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand status" -s v -l verbose -d 'Show what hooks print, the whole of a long execution plan, how long the checks took, and a dry run\'s commands'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand status" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand abort" -l dead -d 'These machines are off for good: remove their Nodes and etcd members without logging in' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand abort" -l checkpoint -d 'The run\'s journal [default: PLAN.checkpoint]' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand abort" -l kubeconfig -d 'Overrides the plan\'s `kubeconfig`' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand abort" -l context -d 'Overrides the plan\'s `context`' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand abort" -s o -l output -d 'How to show what happens' -r -f -a "text\t'Progress bars on a terminal, and timestamped lines elsewhere'
json\t'One JSON object a line'"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand abort" -s y -l yes -d 'Do not ask before starting; required with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand abort" -l take-over -d 'Take the cluster from a run that is alive but stuck; that one stops'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand abort" -s K -l ask-sudo-password -d 'Ask for the nodes\' sudo password; KUPGRADE_SUDO_PASSWORD gives it with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand abort" -s v -l verbose -d 'Show what hooks print, the whole of a long execution plan, how long the checks took, and a dry run\'s commands'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand abort" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -l dead -d 'These machines are off for good: remove their Nodes and etcd members without logging in' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -l allow -d 'Accept a finding, as the plan\'s `allow` does' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -l checkpoint -d 'The run\'s journal [default: PLAN.checkpoint]' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -l kubeconfig -d 'Overrides the plan\'s `kubeconfig`' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -l context -d 'Overrides the plan\'s `context`' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -l limit -d 'Return only these workers or pools to their previous kubelets' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -s o -l output -d 'How to show what happens' -r -f -a "text\t'Progress bars on a terminal, and timestamped lines elsewhere'
json\t'One JSON object a line'"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -l dry-run -d 'Say how much can be undone, and change nothing'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -s y -l yes -d 'Do not ask before starting; required with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -l take-over -d 'Take the cluster from a run that is alive but stuck; that one stops'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -s K -l ask-sudo-password -d 'Ask for the nodes\' sudo password; KUPGRADE_SUDO_PASSWORD gives it with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -s v -l verbose -d 'Show what hooks print, the whole of a long execution plan, how long the checks took, and a dry run\'s commands'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand rollback" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -l dead -d 'These machines are off for good: remove their Nodes and etcd members without logging in' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -l allow -d 'Accept a finding, as the plan\'s `allow` does' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -l checkpoint -d 'The run\'s journal [default: PLAN.checkpoint]' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -l kubeconfig -d 'Overrides the plan\'s `kubeconfig`' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -l context -d 'Overrides the plan\'s `context`' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -l skip -d 'Leave these workers or pools as they are' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -l run -d 'The run whose snapshot to restore [default: the latest]' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -s o -l output -d 'How to show what happens' -r -f -a "text\t'Progress bars on a terminal, and timestamped lines elsewhere'
json\t'One JSON object a line'"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -l dry-run -d 'Check the snapshot and the machines, and change nothing'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -s y -l yes -d 'Do not ask before starting; required with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -l take-over -d 'Take the cluster from a run that is alive but stuck; that one stops'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -s K -l ask-sudo-password -d 'Ask for the nodes\' sudo password; KUPGRADE_SUDO_PASSWORD gives it with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -s v -l verbose -d 'Show what hooks print, the whole of a long execution plan, how long the checks took, and a dry run\'s commands'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand restore" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -l allow -d 'Accept a finding, as the plan\'s `allow` does' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -l checkpoint -d 'The run\'s journal [default: PLAN.checkpoint]' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -l kubeconfig -d 'Overrides the plan\'s `kubeconfig`' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -l context -d 'Overrides the plan\'s `context`' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -l limit -d 'Only these nodes or pools' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -l skip -d 'Leave these nodes or pools for later' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -l stop-after -d 'Stop after this many nodes, as a canary' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -l deadline -d 'Start no node that, going by the slowest so far or else a minute, would end later than this: 2h, or 04:00' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -s o -l output -d 'How to show what happens' -r -f -a "text\t'Progress bars on a terminal, and timestamped lines elsewhere'
json\t'One JSON object a line'"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -l dead -d 'These machines are off for good: leave them out' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -l dry-run -d 'Show each node\'s diff and the execution plan, and change nothing'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -s y -l yes -d 'Do not ask before starting; required with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -l take-over -d 'Take the cluster from a run that is alive but stuck; that one stops'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -s K -l ask-sudo-password -d 'Ask for the nodes\' sudo password; KUPGRADE_SUDO_PASSWORD gives it with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -l ignore-window -d 'Go on outside the plan\'s `window`'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -s v -l verbose -d 'Show what hooks print, the whole of a long execution plan, how long the checks took, and a dry run\'s commands'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand configure" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -l allow -d 'Accept a finding, as the plan\'s `allow` does' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -l checkpoint -d 'The run\'s journal [default: PLAN.checkpoint]' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -l kubeconfig -d 'Overrides the plan\'s `kubeconfig`' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -l context -d 'Overrides the plan\'s `context`' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -l limit -d 'Only these nodes or pools' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -l skip -d 'Leave these nodes or pools for later' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -l deadline -d 'Start no node that, going by the slowest so far or else a minute, would end later than this: 2h, or 04:00' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -s o -l output -d 'How to show what happens' -r -f -a "text\t'Progress bars on a terminal, and timestamped lines elsewhere'
json\t'One JSON object a line'"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -l dead -d 'These machines are off for good: leave them out' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -l dry-run -d 'Show the dates and the execution plan, and change nothing'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -s y -l yes -d 'Do not ask before starting; required with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -l take-over -d 'Take the cluster from a run that is alive but stuck; that one stops'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -s K -l ask-sudo-password -d 'Ask for the nodes\' sudo password; KUPGRADE_SUDO_PASSWORD gives it with no terminal'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -l ignore-window -d 'Go on outside the plan\'s `window`'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -s v -l verbose -d 'Show what hooks print, the whole of a long execution plan, how long the checks took, and a dry run\'s commands'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand renew" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand logs" -l node -d 'Only what is about this node, or has run on it' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand logs" -l step -d 'Only this step' -r -f -a "rehearse\t''
before\t''
stage\t''
snapshot\t''
emulate\t''
soak\t''
roll-back\t''
etcd\t''
advance\t''
record\t''
renew\t''
credentials\t''
gate\t''
remember\t''
provision\t''
upgrade\t''
reload\t''
before-drain\t''
drain\t''
detach\t''
configure\t''
kube-proxy\t''
leave\t''
reset\t''
delete\t''
register\t''
maintain\t''
install\t''
join\t''
restart\t''
reboot\t''
ready\t''
attach\t''
destroy\t''
after-node\t''
addons\t''
kubeadm\t''
prepare\t''
stop\t''
restore\t''
start\t''
kubelets\t''
verify\t''
after\t''
clean-up\t''"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand logs" -s f -l follow -d 'Go on printing until the command that is running ends'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand logs" -l all -d 'Include earlier runs, and each renewal of the Lease'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand logs" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand report" -l format -d 'What to write' -r -f -a "markdown\t'For a ticket, or a CI job\'s summary'
html\t'One page that needs no other file, with a timeline'"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand report" -l checkpoint -d 'The run\'s journal [default: PLAN.checkpoint]' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand report" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand validate" -l from -d 'The version that the cluster runs now' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand validate" -s o -l output -d 'How to show what happens' -r -f -a "text\t'Progress bars on a terminal, and timestamped lines elsewhere'
json\t'One JSON object a line'"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand validate" -s v -l verbose -d 'Show what hooks print, the whole of a long execution plan, how long the checks took, and a dry run\'s commands'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand validate" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand init" -l to -d 'The version to upgrade to; a minor alone means its newest patch' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand init" -l ssh -d 'Reach the API through this control plane, with no kubeconfig' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand init" -l kubeconfig -d 'The kubeconfig to use [default: as kubectl]' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand init" -l context -d 'Its context [default: the current one]' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand init" -s K -l ask-sudo-password -d 'Ask for the sudo password that --ssh needs'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand init" -s h -l help -d 'Print help'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand demo" -l workers -d 'Upgrade a cluster of this many workers, a tenth at a time, without waiting for the simulated clock' -r
complete -c kupgrade -n "__fish_kupgrade_using_subcommand demo" -l checkpoint -d 'Write the simulated run\'s journal to this new file, for `report`' -r -F
complete -c kupgrade -n "__fish_kupgrade_using_subcommand demo" -s o -l output -d 'How to show what happens' -r -f -a "text\t'Progress bars on a terminal, and timestamped lines elsewhere'
json\t'One JSON object a line'"
complete -c kupgrade -n "__fish_kupgrade_using_subcommand demo" -s v -l verbose -d 'Show what hooks print, the whole of a long execution plan, how long the checks took, and a dry run\'s commands'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand demo" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand completions" -s h -l help -d 'Print help'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand schema" -s h -l help -d 'Print help'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand man" -s h -l help -d 'Print help'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "check" -d 'Show what needs attention in a cluster, and what would block its next minor; changes nothing'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "apply" -d 'Check the cluster, show the execution plan, and upgrade; run again, it resumes'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "rehearse" -d 'Try the target on a copy of the cluster\'s own data, and change nothing'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "status" -d 'Show where the run stands, node by node, beside the live versions'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "abort" -d 'End an unfinished run: uncordon the unfinished nodes, and remove kupgrade\'s taints and annotations'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "rollback" -d 'Undo as much of the latest run as can be undone with no write lost'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "restore" -d 'Bring the cluster back to a run\'s snapshot, even with the API down; every later write is lost'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "configure" -d 'Roll out what kubeadm-config, kubelet-config and kube-proxy say, and the nodes do not yet run'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "renew" -d 'Renew the control planes\' certificates and kubeconfigs, even if they have expired and the API is down'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "logs" -d 'Print the last run\'s log: each command with its output, and each write to the API'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "report" -d 'Print what a run did, from its checkpoint; it needs no cluster'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "validate" -d 'Check a plan, and the version jump, with no cluster'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "init" -d 'Print a commented plan for the live cluster'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "demo" -d 'Watch an upgrade of a simulated cluster; it needs nothing, and touches nothing'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "completions" -d 'Print completions for a shell'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "schema" -d 'Print the plan\'s JSON Schema, for an editor to check and complete plans by'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "man" -d 'Write the man pages into a directory'
complete -c kupgrade -n "__fish_kupgrade_using_subcommand help; and not __fish_seen_subcommand_from check apply rehearse status abort rollback restore configure renew logs report validate init demo completions schema man help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
