<?php
// PHP runs this before each script that a check starts. If the script is PHPUnit, it is told to write JUnit.
call_user_func(function () {
    // This file takes the place of one that php.ini names, so that one is run from here.
    $settings = php_ini_loaded_file() ? @parse_ini_file(php_ini_loaded_file()) : [];
    if (!empty($settings['auto_prepend_file'])) {
        require $settings['auto_prepend_file'];
    }

    $folder = getenv('LOOPWATCH_REPORTS');
    $words = isset($_SERVER['argv']) ? $_SERVER['argv'] : [];
    if (!$folder || !$words || !preg_match('/^phpunit(-[\d.]+)?(\.phar)?$/', basename($words[0]))) {
        return;
    }
    // Runners that the tests themselves start are not part of the check, so they must not find this.
    putenv('LOOPWATCH_REPORTS');
    unset($_ENV['LOOPWATCH_REPORTS'], $_SERVER['LOOPWATCH_REPORTS']);

    $noRun = '/^(-h|--help|--.*version|--list-.*|--(generate|migrate)-configuration|--warm-coverage-cache)$/';
    if (preg_grep($noRun, $words)) {
        return;
    }
    // PHPUnit writes one JUnit file only. Where the project asks for its own, that one is found and read.
    $asked = implode(' ', $words);
    foreach (array_merge(glob('phpunit*.xml*') ?: [], preg_grep('/\.xml(\.dist)?$/', $words)) as $file) {
        $asked .= is_file($file) ? file_get_contents($file) : '';
    }
    if (preg_match('/--log-junit|<junit|type="junit"/', $asked)) {
        return;
    }
    $report = $folder . '/phpunit-' . uniqid('', true) . '.xml';
    touch($report); // It is empty until PHPUnit finishes.
    array_splice($words, 1, 0, ['--log-junit', $report]);
    $_SERVER['argv'] = $GLOBALS['argv'] = $words;
    $_SERVER['argc'] = $GLOBALS['argc'] = count($words);
});
