;;; A tiny language compiled to closures, whose environments form cycles. Input: an argument for it.

(define (compile form names)
  (define (part index) (compile (list-ref form index) names))
  (cond ((symbol? form)
         (let ((depth (- (length names) (length (memq form names)))))
           (lambda (values) (list-ref values depth))))
        ((not (pair? form)) (lambda (values) form))
        (else
         (case (car form)
           ((if) (let ((test (part 1)) (yes (part 2)) (no (part 3)))
                   (lambda (values) (if (test values) (yes values) (no values)))))
           ((fn) (let ((body (compile (caddr form) (append (cadr form) names))))
                   (lambda (values) (lambda arguments (body (append arguments values))))))
           ((rec) (let ((value (compile (caddr form) (cons (cadr form) names))))
                    (lambda (values)
                      (let ((inner (cons #f values)))
                        (set-car! inner (value inner))
                        (car inner)))))
           (else (let ((parts (map (lambda (form) (compile form names)) form)))
                   (lambda (values)
                     (let ((all (map (lambda (part) (part values)) parts)))
                       (apply (car all) (cdr all))))))))))

(define (run form) ((compile form '(+ - < cons)) (list + - < cons)))

(define program
  '(rec fib (fn (n)
     (if (< n 2)
         ((rec count (fn (i sum) (if (< i 1) sum (count (- i 1) (+ sum 1))))) n 0)
         (+ (fib (- n 1)) (fib (- n 2)))))))

(display (run `(cons (,program ,(read)) ((fn (a b c d e) (- a b c d e)) 100 1 2 3 4))))
(newline)
